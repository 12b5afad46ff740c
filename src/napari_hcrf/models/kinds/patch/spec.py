"""What model.json says of a patch network."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from napari_hcrf.models.hub import Download
from napari_hcrf.models.imagenet import IMAGENET
from napari_hcrf.models.kinds.spec import Spec
from napari_hcrf.models.roles import Role

if TYPE_CHECKING:
    from napari_hcrf.models.network import Network

Backbone = Literal["vgg16", "inception_v3", "resnet50", "resnet18"]


class PatchSpec(Spec):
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

    @property
    def title(self) -> str:
        return self.backbone

    @property
    def downloads(self) -> tuple[Download, ...]:
        return (IMAGENET[self.backbone],)

    def build(self, patch_px: int, cell_px: int) -> "Network":
        from napari_hcrf.models.kinds.patch.network import PatchNetwork

        return PatchNetwork(self, patch_px if self.role == "patch" else cell_px)
