"""Run a trunk's convolutions in int8 on a CPU, through the oneDNN kernels that PyTorch carries.

Each `Conv` is swapped for one that takes the same calls, so the wiring stays the trunk's own. Ranges are
fixed at training, never taken from the image, so tiles still agree with each other.
"""

import platform
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_hcrf.models.layers import PIXEL_MEAN, PIXEL_SPREAD, Conv
from napari_hcrf.models.trunk import Trunk


class Codes(NamedTuple):
    """uint8 values that stand for (values − zero) × step."""

    values: Tensor
    step: float
    zero: int


def is_prepared(model: nn.Module) -> bool:
    """Whether it has trunks, their ranges were measured, and this CPU has the kernels."""
    trunks = [module for module in model.modules() if isinstance(module, Trunk)]
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and bool(trunks) and all(trunk.stem.peak > 0 for trunk in trunks)


def convert(trunk: nn.Module) -> bool:
    """Change a trunk whose batch norms are folded; it then takes uint8. Leave any other module alone."""
    if not isinstance(trunk, Trunk):
        return False
    for name, layer in list(trunk.named_modules()):
        if isinstance(layer, Conv):
            # The decoder resizes and adds in float, and the heads read float.
            trunk.set_submodule(name, Int8Conv(layer, gives_float="laterals" in name or name == "neck"))
    return True


class Int8Conv(nn.Module):
    def __init__(self, layer: Conv, gives_float: bool, weight_limit: int | None = None) -> None:
        super().__init__()
        conv = layer.conv
        steps = conv.weight.detach().abs().amax((1, 2, 3)).clamp_min(1e-12) / (
            weight_limit or _weight_limit()
        )
        codes = (conv.weight.detach() / steps[:, None, None, None]).round().to(torch.int8).contiguous()
        geometry = list(conv.stride), list(conv.padding), [1, 1], 1
        packed = torch.ops.onednn.qconv_prepack(codes, steps, 1.0, 0, *geometry, None)
        self.kernel = packed, steps, torch.zeros(len(steps), dtype=torch.long)
        # Rounding the weights shifts each output on average; the bias takes that back.
        shift = (codes * steps[:, None, None, None] - conv.weight.detach()).sum((2, 3)) @ layer.input_mean
        self.rest = -shift if conv.bias is None else conv.bias.detach() - shift, *geometry
        self.stem, self.gives_float, self.peak = layer.stem, gives_float, float(layer.peak)
        self.activation: tuple[str, list[float], str] = ("relu" if layer.relu else "none", [], "")
        self.output = (self.peak / 255, 0) if layer.relu else (self.peak / 127, 128)

    def forward(self, features: Codes | Tensor, residual: Codes | None = None) -> Codes | Tensor:
        if isinstance(features, Tensor):
            features = self._codes(features)
        convolve = torch.ops.onednn.qconv2d_pointwise
        if self.gives_float:
            return convolve(*features, *self.kernel, *self.rest, 1.0, 0, torch.float32, *self.activation)
        if residual is not None:
            # This overwrites the residual, which a block has no further use for.
            summing = None, residual.step, residual.zero, "sum", None, *self.activation
            values = convolve.binary(
                *features, *self.kernel, residual.values, *self.rest, *self.output, *summing
            )
        else:
            values = convolve(*features, *self.kernel, *self.rest, *self.output, None, *self.activation)
        return Codes(_max_pool(values) if self.stem else values, *self.output)

    def _codes(self, values: Tensor) -> Codes:
        if self.stem:
            return Codes(values, 1 / PIXEL_SPREAD, PIXEL_MEAN)
        # A layer that takes and gives float has no output range to keep, so its peak is its input's.
        return Codes(values.mul(255 / self.peak).round_().clamp_max_(255).byte(), self.peak / 255, 0)


def _max_pool(values: Tensor) -> Tensor:
    """3 × 3 with stride 2, on even sides. Strided maxima are many times faster than max_pool2d on uint8."""
    for axis in (2, 3):
        even, odd = values.unflatten(axis, (-1, 2)).unbind(axis + 1)
        values, inner = torch.maximum(even, odd), even.shape[axis] - 1
        later = values.narrow(axis, 1, inner)
        torch.maximum(later, odd.narrow(axis, 0, inner), out=later)
    return values


@cache
def _weight_limit() -> int:
    """Without VNNI, pairs of products are added in 16 bits and would saturate, so weights lose a bit."""
    layer = Conv(64, 64, 3)
    nn.init.ones_(layer.conv.weight)
    full = torch.full((1, 64, 8, 8), 255, dtype=torch.uint8).contiguous(memory_format=torch.channels_last)
    total = Int8Conv(layer, gives_float=True, weight_limit=127)(Codes(full, 1 / 255, 0)).max()
    return 127 if abs(total - 64 * 9) < 1 else 63
