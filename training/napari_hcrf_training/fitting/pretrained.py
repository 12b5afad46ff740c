"""Start a trunk from ImageNet weights, or from trunks that were trained before."""

import re
from collections.abc import Sequence

import torch
from torch import nn

from napari_hcrf.models.imagenet import imagenet_weights
from napari_hcrf.models.kinds.trunk.network import Trunk

_RESNET_NAMES = {
    "^conv1": "stem.conv",
    "^bn1": "stem.norm",
    "conv1": "first.conv",
    "bn1": "first.norm",
    "conv2": "second.conv",
    "bn2": "second.norm",
    r"downsample\.0": "shortcut.conv",
    r"downsample\.1": "shortcut.norm",
    **{f"layer{stage + 1}": f"stages.{stage}" for stage in range(4)},
}
_CONVNEXT_NAMES = {
    r"^stem\.0": "stem.conv",
    r"^stem\.1": "stem.norm",
    "conv_dw": "mix",
    "fc1": "widen",
    "fc2": "narrow",
    "gamma": "mlp.gain",
}
_SOURCES = {
    "resnet": ("resnet18", _RESNET_NAMES),
    "convnext": ("convnext_tiny", _CONVNEXT_NAMES),
}
"""For each family of trunk: its row in `IMAGENET`, and patterns that turn its names into ours."""


def start_from_imagenet(trunk: Trunk) -> None:
    """Load the published weights of each block that both networks have. The others stay random."""
    source, renames = _SOURCES[trunk.family]
    weights = {}
    for name, tensor in imagenet_weights(source).items():
        for old, new in renames.items():
            name = re.sub(old, new, name)
        weights[name] = tensor
    trunk.load_state_dict(weights, strict=False)


def start_from_mean(network: nn.Module, trained: Sequence[nn.Module]) -> None:
    """Give it the mean of their weights. That is a sound start only because they all began from the same."""
    states = [each.state_dict() for each in trained]
    network.load_state_dict(
        {name: torch.stack([each[name] for each in states]).float().mean(0) for name in states[0]}
    )
