"""The one table of export formats. A new format is a file in `export/` and a row here.

It names the writers without importing them, so that `--help` stays quick.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from napari_hcrf.errors import SettingsError

Style = Literal["heat-map", "outlines"]


@dataclass(frozen=True)
class Page:
    """How a figure is printed."""

    width_mm: float = 170
    dpi: int = 300
    caption: bool = True

    def __post_init__(self) -> None:
        if not (40 <= self.width_mm <= 500 and 72 <= self.dpi <= 1200):
            raise SettingsError("A figure must be 40 to 500 mm wide, at 72 to 1200 dpi.")

    def check_height(self, height_px: int) -> None:
        if height_px * self.width_mm / 25.4 * self.dpi > 100e6:
            raise SettingsError("That figure would be over 100 megapixels. Choose a smaller width or dpi.")


DEFAULT_PAGE = Page()


class Format(NamedTuple):
    title: str
    """What the dock calls it."""
    writer: str
    """A function of an `Order`, as module:name."""
    kinds: dict[str, tuple[str, ...]]
    """Each kind of file and its suffixes. The first of each is the default."""
    is_picture: bool = False
    takes_only_marks: bool = False
    gathers: bool = False
    """Whether several results go into one file."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(suffix for suffixes in self.kinds.values() for suffix in suffixes)


TIFFS = {"OME-TIFF": (".ome.tif",), "TIFF for OpenSlide and ASAP": (".tif", ".tiff")}
_RASTERS = TIFFS | {"PNG": (".png",), "OME-Zarr": (".ome.zarr", ".zarr")}
_CSV: dict[str, tuple[str, ...]] = {"CSV": (".csv",)}
_FLAT = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg")}

FORMATS = {
    "report": Format("Report", "export.report:write_report", {"Web page": (".html", ".htm")}),
    "case-report": Format(
        "Case report", "export.case_report:write_case_report", {"PDF": (".pdf",)}, gathers=True
    ),
    "overlay": Format(
        "Picture with overlay", "export.overlay_file:write_overlay", _FLAT | TIFFS, is_picture=True
    ),
    "figure": Format(
        "Figure for a paper",
        "export.figure:write_figure",
        _FLAT | {"TIFF": (".tif", ".tiff")},
        is_picture=True,
    ),
    "geojson": Format(
        "Outlines for QuPath",
        "export.outlines:write_geojson",
        {"GeoJSON": (".geojson", ".json")},
        takes_only_marks=True,
    ),
    "asap": Format(
        "Outlines for ASAP", "export.outlines:write_asap", {"XML": (".xml",)}, takes_only_marks=True
    ),
    "mask": Format("Mask", "export.masks:write_mask", _RASTERS, is_picture=True, takes_only_marks=True),
    "probability": Format("Probability", "export.masks:write_probability", _RASTERS, is_picture=True),
    "csv": Format("Table of the listed slides", "table:write_slides", _CSV, gathers=True),
    "case-table": Format("Table of their cases", "export.other_tables:write_cases", _CSV, gathers=True),
    "focus-table": Format("Table of their foci", "export.other_tables:write_foci", _CSV, gathers=True),
}


def check_suffix(format: str, out: Path) -> None:
    if format not in FORMATS:
        raise SettingsError(f"The format must be one of {', '.join(FORMATS)}.")
    suffixes = FORMATS[format].suffixes
    if out.suffix.lower() not in suffixes:
        raise SettingsError(f"For the {format} format, {out.name} must end in {' or '.join(suffixes)}.")


def is_tiff(out: Path) -> bool:
    return out.suffix.lower() in (".tif", ".tiff")
