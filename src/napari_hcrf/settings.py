"""The one set of options, and defaults, behind the widget, the command and the Python call."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import platformdirs

from napari_hcrf.errors import SettingsError

if TYPE_CHECKING:
    from napari_hcrf.geometry import Pair

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "float32"]

MPP_AT_20X = 0.46
MPP_RANGE = (0.02, 1000.0)


def home() -> Path:
    """The user's data folder, which holds results and adapted models."""
    return Path(os.environ.get("HCRF_HOME") or platformdirs.user_data_path("napari-hcrf", appauthor=False))


@dataclass(frozen=True)
class Settings:
    """How to analyse a slide.

    `mpp` or `magnification` serves an image that states no pixel size, and with `force_mpp` overrides one
    that does. `out` is the folder of results, by default the user's. `tile_cells` is a tile's side in CPEL
    patches, by default the model's; it changes memory use, not the result.
    """

    model: str = "gastric"
    mpp: float | None = None
    magnification: float | None = None
    device: Device = "auto"
    precision: Precision = "auto"
    out: Path | None = None
    tile_cells: int | None = None
    force_mpp: bool = False

    def __post_init__(self) -> None:
        if self.mpp is not None and self.magnification is not None:
            raise SettingsError("Give the pixel size or the magnification, not both.")
        if self.magnification is not None and not self.magnification > 0:
            raise SettingsError(f"The magnification must be above 0, not {self.magnification:g}.")
        low, high = MPP_RANGE
        if self.given_mpp is not None and not low <= self.given_mpp <= high:
            raise SettingsError(f"The pixel size must be {low:g} to {high:g} µm/px, not {self.given_mpp:g}.")
        for name, choices in (("device", get_args(Device)), ("precision", get_args(Precision))):
            if getattr(self, name) not in choices:
                raise SettingsError(f"The {name} must be one of {', '.join(choices)}.")
        if self.tile_cells is not None and not 1 <= self.tile_cells <= 64:
            raise SettingsError("A tile must be 1 to 64 patches across.")

    @property
    def given_mpp(self) -> float | None:
        """The pixel size that the user gave, in either form."""
        if self.magnification is not None:
            return MPP_AT_20X * 20 / self.magnification
        return self.mpp

    def for_size(self, stated: "Pair | None") -> "Settings":
        """These settings for an image that states this pixel size, which stands unless they force theirs."""
        return self if stated is None or self.force_mpp else replace(self, mpp=None, magnification=None)

    @property
    def store(self) -> Path:
        return Path(self.out) if self.out is not None else home() / "results"
