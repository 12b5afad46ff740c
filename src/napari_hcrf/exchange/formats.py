"""What can be exported. Light enough for `--help` to import."""

from pathlib import Path
from typing import Literal

from napari_hcrf.errors import SettingsError

Format = Literal["overlay", "mask", "probability", "geojson", "asap", "report", "csv"]
Style = Literal["heat-map", "outlines"]

_RASTERS = (".png", ".ome.tif", ".tif", ".tiff", ".ome.zarr", ".zarr")
SUFFIXES: dict[Format, tuple[str, ...]] = {
    "overlay": (".png", ".jpg", ".jpeg", ".ome.tif", ".tif", ".tiff"),
    "mask": _RASTERS,
    "probability": _RASTERS,
    "geojson": (".geojson", ".json"),
    "asap": (".xml",),
    "report": (".html", ".htm"),
    "csv": (".csv",),
}


def check_suffix(format: Format, out: Path) -> None:
    if format not in SUFFIXES:
        raise SettingsError(f"The format must be one of {', '.join(SUFFIXES)}.")
    if out.suffix.lower() not in SUFFIXES[format]:
        raise SettingsError(
            f"For the {format} format, {out.name} must end in {' or '.join(SUFFIXES[format])}."
        )
