"""Run a network's convolutions in int8 on a CPU, through the oneDNN kernels that PyTorch carries.

Each layer is swapped for one that takes the same calls, so the wiring stays the network's own. Ranges are
fixed at training, never taken from the image, so tiles still agree with each other.
"""

import platform
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_hcrf.models.layers import PIXEL_MEAN, PIXEL_SPREAD, Conv, Up

_STANDARD_STEP = 2.7 / 127
"""Standardised pixels lie within ±2.7."""
_STRIP_PIXELS = 250_000
_STEM_MARGIN = 8


class Codes(NamedTuple):
    """uint8 values that stand for (values − zero) × step."""

    values: Tensor
    step: float
    zero: int

    def narrow(self, axis: int, start: int, length: int) -> "Codes":
        return self._replace(values=self.values.narrow(axis, start, length))


def first_layer(network: nn.Module) -> Conv | None:
    """Its range is 0 when the network has to stay in float."""
    return next((layer for layer in network.modules() if isinstance(layer, Conv)), None)


def is_prepared(network: nn.Module) -> bool:
    """Whether its ranges were measured, and this CPU has the kernels."""
    first = first_layer(network)
    return platform.machine().lower() in ("x86_64", "amd64") and first is not None and bool(first.peak > 0)


def convert(network: nn.Module) -> None:
    """Change a prepared network whose batch norms are folded. It then takes uint8."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Conv):
            network.set_submodule(name, Int8Conv(layer))
        elif isinstance(layer, Up):
            network.set_submodule(name, Int8Up(layer))
        elif isinstance(layer, nn.MaxPool2d):
            network.set_submodule(name, Int8Pool())


class Int8Conv(nn.Module):
    def __init__(self, layer: Conv, weight_limit: int | None = None) -> None:
        super().__init__()
        conv, weight = layer.conv, layer.conv.weight.detach()
        steps = weight.abs().amax((1, 2, 3)).clamp_min(1e-12) / (weight_limit or _weight_limit())
        codes = (weight / steps[:, None, None, None]).round().to(torch.int8).contiguous()
        geometry = list(conv.stride), list(conv.padding), [1, 1], 1
        packed = torch.ops.onednn.qconv_prepack(codes, steps, 1.0, 0, *geometry, None)
        self.kernel = packed, steps, torch.zeros(len(steps), dtype=torch.long)
        # Rounding the weights shifts each output on average; the bias takes that back.
        shift = (codes * steps[:, None, None, None] - weight).sum((2, 3)) @ layer.input_mean
        self.rest = -shift if conv.bias is None else conv.bias.detach() - shift, *geometry
        self.stem, self.gives_float, self.peak = layer.stem, layer.gives_float, float(layer.peak)
        self.activation: tuple[str, list[float], str] = ("relu" if layer.relu else "none", [], "")
        self.output = (self.peak / 255, 0) if layer.relu else (self.peak / 127, 128)

    def forward(self, features: Codes | Tensor, residual: Codes | None = None) -> Codes | Tensor:
        if isinstance(features, Tensor):
            if self.stem:
                return Codes(self._stem(features), *self.output)
            features = self._codes(features)
        convolve = torch.ops.onednn.qconv2d_pointwise
        if self.gives_float:
            return convolve(*features, *self.kernel, *self.rest, 1.0, 0, torch.float32, *self.activation)
        if residual is None:
            return Codes(self._convolve(features), *self.output)
        # This overwrites the residual, which a block has no further use for.
        summing = None, residual.step, residual.zero, "sum", None, *self.activation
        values = convolve.binary(*features, *self.kernel, residual.values, *self.rest, *self.output, *summing)
        return Codes(values, *self.output)

    def _convolve(self, features: Codes) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise(
            *features, *self.kernel, *self.rest, *self.output, None, *self.activation
        )

    def _stem(self, pixels: Tensor) -> Tensor:
        """In strips: whole, its output would be fresh memory, which takes as long to get as to fill."""
        count, _, height, width = pixels.shape
        rows = max(_STRIP_PIXELS // width // 4, 32) * 4
        pooled = pixels.new_empty(count, height // 4, width // 4, len(self.kernel[1])).permute(0, 3, 1, 2)
        for top in range(0, height, rows):
            start = max(top - _STEM_MARGIN, 0)
            strip = pixels[:, :, start : top + rows + _STEM_MARGIN]
            strip = strip.contiguous(memory_format=torch.channels_last)
            values = _max_pool(self._convolve(Codes(strip, 1 / PIXEL_SPREAD, PIXEL_MEAN)), overlapping=True)
            pooled[:, :, top // 4 : (top + rows) // 4] = values[:, :, (top - start) // 4 :][:, :, : rows // 4]
        return pooled

    def _codes(self, values: Tensor) -> Codes:
        if values.shape[1] == 3:
            return Codes(values.div(_STANDARD_STEP).add_(128.5).clamp_(0, 255).byte(), _STANDARD_STEP, 128)
        # A layer that takes and gives float has no output range to keep, so its peak is its input's.
        return Codes(values.mul_(255 / self.peak).round_().clamp_max_(255).byte(), self.peak / 255, 0)


class Int8Up(nn.Module):
    """Both halves of the output need one range, so the skip goes through a convolution that only rescales."""

    def __init__(self, layer: Up) -> None:
        super().__init__()
        assert layer.bias is not None
        self.corners = self._pointwise(
            layer.weight.permute(2, 3, 1, 0).flatten(0, 2), layer.bias.repeat(4), layer.peak
        )
        self.rescale = self._pointwise(torch.eye(len(layer.bias)), torch.zeros_like(layer.bias), layer.peak)

    def forward(self, features: Codes, skip: Codes) -> Codes:
        corners, skip = self.corners(features), self.rescale(skip)
        count, width, rows, columns = skip.values.shape
        joined = skip.values.new_empty(count, rows // 2, 2, columns // 2, 2, 2 * width)
        joined[..., :width] = skip.values.permute(0, 2, 3, 1).view(*joined.shape[:-1], width)
        joined[..., width:] = corners.values.permute(0, 2, 3, 1).unflatten(3, (2, 2, width)).transpose(2, 3)
        return skip._replace(values=joined.view(count, rows, columns, -1).permute(0, 3, 1, 2))

    @staticmethod
    def _pointwise(weight: Tensor, bias: Tensor, peak: Tensor) -> Int8Conv:
        layer = Conv(weight.shape[1], len(weight), 1, relu=False, norm=False)
        layer.conv.load_state_dict({"weight": weight[..., None, None], "bias": bias})
        layer.peak = peak
        return Int8Conv(layer)


class Int8Pool(nn.Module):
    """2 × 2."""

    def forward(self, features: Codes | Tensor) -> Codes | Tensor:
        if isinstance(features, Tensor):
            return functional.max_pool2d(features, 2)
        return features._replace(values=_max_pool(features.values, overlapping=False))


def _max_pool(values: Tensor, overlapping: bool) -> Tensor:
    """With stride 2, over 3 × 3 or 2 × 2. Strided maxima are many times faster than max_pool2d on uint8."""
    for axis in (2, 3):
        half = values.shape[axis] // 2
        even, odd = values.narrow(axis, 0, 2 * half).unflatten(axis, (-1, 2)).unbind(axis + 1)
        values = torch.maximum(even, odd)
        if overlapping:
            later = values.narrow(axis, 1, half - 1)
            torch.maximum(later, odd.narrow(axis, 0, half - 1), out=later)
    return values


@cache
def _weight_limit() -> int:
    """Without VNNI, pairs of products are added in 16 bits and would saturate, so weights lose a bit."""
    layer = Conv(64, 64, 3, gives_float=True)
    nn.init.ones_(layer.conv.weight)
    full = torch.full((1, 64, 8, 8), 255, dtype=torch.uint8).contiguous(memory_format=torch.channels_last)
    total = Int8Conv(layer, weight_limit=127)(Codes(full, 1 / 255, 0)).max()
    return 127 if abs(total - 64 * 9) < 1 else 63
