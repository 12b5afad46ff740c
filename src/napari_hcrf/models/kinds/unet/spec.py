"""What model.json says of a U-Net."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from napari_hcrf.models.kinds.spec import Spec
from napari_hcrf.models.roles import Role

if TYPE_CHECKING:
    from napari_hcrf.models.network import Network


class UNetSpec(Spec):
    kind: Literal["unet"] = "unet"
    width: int = Field(default=64, ge=2, le=128)
    depth: int = Field(default=4, ge=1, le=5)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("pixel",)

    @property
    def least_weights(self) -> int:
        """Those of its widest convolution."""
        return 9 * (self.width << self.depth) ** 2

    def build(self, patch_px: int, cell_px: int) -> "Network":
        from napari_hcrf.models.kinds.unet.network import UNet

        return UNet(self)
