"""The ImageNet weights that patch networks stand on and that trunks start from.

A model names its backbone only, so never change a row: the models that were trained on it would then give
other results. Add a row under a new name.
"""

from typing import TYPE_CHECKING

from napari_hcrf.models.hub import Download, fetch

if TYPE_CHECKING:
    from torch import Tensor

IMAGENET = {
    "vgg16": Download(
        "timm/vgg16.tv_in1k",
        revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        sha256="57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    "inception_v3": Download(
        "timm/inception_v3.tv_in1k",
        revision="393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        sha256="9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    ),
    "resnet50": Download(
        "timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "resnet18": Download(
        "timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "convnext_tiny": Download(
        "timm/convnext_tiny.fb_in22k",
        revision="342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        sha256="2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
    ),
}


def imagenet_weights(name: str) -> dict[str, "Tensor"]:
    """The weights of a network's convolutional part."""
    from safetensors import safe_open

    with safe_open(fetch(IMAGENET[name]), "pt") as file:
        unused = ("fc.", "head.", "pre_logits.", "AuxLogits.")
        return {key: file.get_tensor(key) for key in file.keys() if not key.startswith(unused)}  # noqa: SIM118
