"""The frozen ImageNet networks under the patch networks."""

import sys
from importlib import import_module
from types import ModuleType

import torch
from torch import nn

from napari_hcrf.models.imagenet import imagenet_weights
from napari_hcrf.models.kinds.patch.spec import Backbone
from napari_hcrf.models.layers import Conv

FEATURES: dict[Backbone, int] = {"vgg16": 512, "inception_v3": 2048, "resnet50": 2048, "resnet18": 512}


def frozen_backbone(name: Backbone) -> nn.Module:
    """A network that gives one pooled feature vector for each image."""
    options = {"aux_logits": False, "init_weights": False} if "inception" in name else {}
    models = _torchvision_models()
    with torch.device("meta"):
        network = models.get_model(name, **options)
    network.classifier = network.fc = nn.Identity()
    network.load_state_dict(imagenet_weights(name), assign=True)
    return (_as_units(network.features) if name == "vgg16" else network).eval().requires_grad_(False)


def _as_units(vgg: nn.Sequential) -> nn.Sequential:
    """Rebuild VGG from the layers that can run in int8, as it is most of the work."""
    layers: list[nn.Module] = []
    for layer in vgg:
        if isinstance(layer, nn.Conv2d):
            unit = Conv(layer.in_channels, layer.out_channels, 1, norm=False, gives_float=layer is vgg[-3])
            unit.conv = layer
            layers.append(unit)
        elif isinstance(layer, nn.MaxPool2d):
            layers.append(layer)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def _torchvision_models() -> ModuleType:
    """Import torchvision without Triton, whose LLVM crashes a process where Mesa has loaded its own."""
    hidden = {"triton": None} if "vispy" in sys.modules and "triton" not in sys.modules else {}
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        return import_module("torchvision.models")
    finally:
        for name in hidden:
            del sys.modules[name]
