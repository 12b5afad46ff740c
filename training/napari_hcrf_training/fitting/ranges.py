"""Measure the ranges that let a network run in int8, and keep them only if int8 then agrees with float32."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from napari_hcrf.models import int8
from napari_hcrf.models.layers import Conv, Up
from napari_hcrf.models.network import Network, fold_batch_norm

_CLIPPED_SHARE = 1e-5
_MOST_MEAN_ERROR = 0.01


@torch.no_grad()
def measure_ranges(network: Network, batches: Sequence[Tensor]) -> None:
    """`batches` are crops of 0 to 255, as varied as the images that the network will meet."""
    first = int8.first_layer(network)
    if first is None:
        return
    peaks: dict[nn.Module, list[Tensor]] = defaultdict(list)
    means: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def watch_input(conv: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        means[conv].append(inputs[0].mean((0, 2, 3)))

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        sizes = (inputs[0] if isinstance(layer, Conv) and layer.gives_float else output).abs().flatten()
        peaks[layer].append(sizes.topk(int(len(sizes) * _CLIPPED_SHARE) + 1).values[-1])

    layers = [layer for layer in network.eval().modules() if isinstance(layer, Conv | Up)]
    convs = [layer for layer in layers if isinstance(layer, Conv)]
    hooks = [layer.register_forward_hook(watch) for layer in layers]
    hooks += [layer.conv.register_forward_pre_hook(watch_input) for layer in convs]
    expected = torch.cat([network(batch.round()).cpu() for batch in batches]).sigmoid()
    for hook in hooks:
        hook.remove()
    for conv in convs:
        conv.input_mean.copy_(torch.stack(means[conv.conv]).mean(0))
    for layer in layers:
        layer.peak.copy_(torch.stack(peaks[layer]).max().clamp_min(1e-6))
    if not int8.is_prepared(network):
        return
    narrow = copy.deepcopy(network).cpu()
    fold_batch_norm(narrow)
    int8.convert(narrow)
    found = torch.cat([narrow(batch.round().byte().cpu()) for batch in batches]).sigmoid()
    if (found - expected).abs().mean() > _MOST_MEAN_ERROR:
        first.peak.zero_()
