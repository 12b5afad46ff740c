"""Start a trunk from ResNet-18's ImageNet weights."""

import re

from napari_hcrf.models.backbones import imagenet_weights
from napari_hcrf.models.trunk import Trunk

_RENAMES = {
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


def start_from_imagenet(trunk: Trunk) -> None:
    """Blocks that the trunk lacks are passed over; those that ResNet-18 lacks stay random."""
    weights = {}
    for name, tensor in imagenet_weights("resnet18").items():
        for old, new in _RENAMES.items():
            name = re.sub(old, new, name)
        weights[name] = tensor
    trunk.load_state_dict(weights, strict=False)
