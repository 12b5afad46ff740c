"""What model.json says of a U-Net."""

from typing import Literal

from pydantic import Field

from napari_hcrf.hcrf.parameters import Strict
from napari_hcrf.models.roles import Role


class UNetSpec(Strict):
    kind: Literal["unet"] = "unet"
    width: int = Field(default=64, ge=2, le=128)
    depth: int = Field(default=4, ge=1, le=5)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("pixel",)
