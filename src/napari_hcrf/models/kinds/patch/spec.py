"""What model.json says of a patch network."""

from typing import Literal

from pydantic import Field

from napari_hcrf.hcrf.parameters import Strict
from napari_hcrf.models.roles import Role

Backbone = Literal["vgg16", "inception_v3", "resnet50", "resnet18"]


class PatchSpec(Strict):
    """A frozen ImageNet backbone with three trained dense layers, run on each patch alone."""

    kind: Literal["patch"] = "patch"
    role: Literal["patch", "classifier"]
    backbone: Backbone
    input_px: int = Field(ge=32, le=512)
    """Patches are resized to this side."""
    bottleneck: int = Field(default=1024, ge=2, le=4096)

    @property
    def roles(self) -> tuple[Role, ...]:
        return (self.role,)
