"""ImageNet weights, fetched by name on first use. Only the name leaves the machine."""

import sys
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor, nn

from napari_hcrf.errors import ModelError
from napari_hcrf.models.kinds.patch.spec import Backbone
from napari_hcrf.models.layers import Conv

REPOSITORIES: dict[Backbone, str] = {
    "vgg16": "timm/vgg16.tv_in1k",
    "inception_v3": "timm/inception_v3.tv_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
}
FEATURES: dict[Backbone, int] = {"vgg16": 512, "inception_v3": 2048, "resnet50": 2048, "resnet18": 512}


def imagenet_weights(repository: str) -> dict[str, Tensor]:
    """The weights of a network's convolutional part."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from safetensors import safe_open

    path = try_to_load_from_cache(repository, "model.safetensors")
    if not isinstance(path, str):
        try:
            path = hf_hub_download(repository, "model.safetensors")
        except Exception as error:  # the hub's errors share no base with those of its HTTP client
            raise ModelError(
                f"This model needs {repository} from huggingface.co, which could not be downloaded. "
                "Connect to the internet once, or use the gastric model, which works offline."
            ) from error
    with safe_open(path, "pt") as file:
        unused = ("fc.", "head.", "pre_logits.", "AuxLogits.")
        return {key: file.get_tensor(key) for key in file.keys() if not key.startswith(unused)}  # noqa: SIM118


def frozen_backbone(name: Backbone) -> nn.Module:
    """A network that gives one pooled feature vector for each image."""
    options = {"aux_logits": False, "init_weights": False} if "inception" in name else {}
    models = _torchvision_models()
    with torch.device("meta"):
        network = models.get_model(name, **options)
    network.classifier = network.fc = nn.Identity()
    network.load_state_dict(imagenet_weights(REPOSITORIES[name]), assign=True)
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
