"""The one way out for the command, the Export panel and napari's Save menu."""

import os
from pathlib import Path
from typing import get_args

from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.destination import new_file, new_folder, refuse_inputs
from napari_hcrf.exchange.export.legend import with_legend
from napari_hcrf.exchange.export.outlines import write_asap, write_geojson
from napari_hcrf.exchange.export.overlay import Overlay
from napari_hcrf.exchange.export.picture import Picture
from napari_hcrf.exchange.export.planes import UNKNOWN, mask_plane, probability_plane
from napari_hcrf.exchange.export.png import write_png
from napari_hcrf.exchange.export.pyramids import is_exported_zarr, write_tiff, write_zarr
from napari_hcrf.exchange.export.report import write_report
from napari_hcrf.exchange.formats import Format, Style, check_suffix
from napari_hcrf.exchange.table import write_csv
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.slides.slide import Slide

_TIFF = (".tif", ".tiff")
_OVERLAY_SIDES_PX = 640, 3000
_TEXTS = {"geojson": write_geojson, "asap": write_asap, "report": write_report}
_PLANES = {
    "mask": (mask_plane, "255 is tumour"),
    "probability": (probability_plane, "255 is a probability of 1"),
}


def export(
    result: AnyResult,
    format: Format,
    out: str | os.PathLike[str],
    *,
    slide: Slide | None = None,
    box: Box | None = None,
    style: Style = "heat-map",
    progress: OnProgress = silent,
) -> str:
    """Write a result, with its corrections, as the kind of file that the suffix of `out` names.

    `box` limits a PNG or JPEG overlay to some level-0 pixels. `slide` stands in for a slide that has
    moved or is no file. Returns what the user must be told when not all of the slide was analysed.
    """
    out = Path(out)
    _check(format, out, box, style)
    if format == "csv":
        return write_csv([result], out, progress)
    reading = Reading(result, slide)
    refuse_inputs(out, [reading.result], slide.path if slide else None)
    if format == "overlay":
        with reading.slide() as opened:
            _write_overlay(Overlay(reading, opened, style), out, box, progress)
    elif format in _PLANES:
        _write_plane(reading, format, out, progress)
    else:
        with new_file(out) as scratch, scratch.open("w", encoding="utf-8") as file:
            _TEXTS[format](reading, file, progress)
    progress(1)
    return reading.caveat


def _check(format: Format, out: Path, box: Box | None, style: Style) -> None:
    check_suffix(format, out)
    if style not in get_args(Style):
        raise SettingsError(f"The style must be one of {', '.join(get_args(Style))}.")
    if box is not None and (format != "overlay" or out.suffix.lower() in _TIFF):
        raise SettingsError("Only a PNG or JPEG overlay can be limited to a region.")


def _write_overlay(overlay: Overlay, out: Path, box: Box | None, progress: OnProgress) -> None:
    reading = overlay.reading
    box = reading.bounds if box is None else Box(*box).clip(reading.bounds)
    if not box.area:
        raise SettingsError("The region to export lies off the slide.")
    with new_file(out) as scratch:
        if out.suffix.lower() in _TIFF:
            picture = Picture(
                overlay.read, box.shape, reading.record.spacing_um, "overlay", reading.notice, rgb=True
            )
            write_tiff(picture, scratch, progress)
        else:
            page = with_legend(*overlay.picture(box, _OVERLAY_SIDES_PX, progress), overlay)
            page.save(scratch, quality=90, compress_level=1)


def _write_plane(reading: Reading, format: Format, out: Path, progress: OnProgress) -> None:
    plane, meaning = _PLANES[format]
    caption = f"{meaning}; {UNKNOWN} is not analysed. {reading.notice}"
    picture = Picture(plane(reading).read, reading.record.shape, reading.record.spacing_um, format, caption)
    if out.suffix.lower() == ".zarr":
        with new_folder(out, replace=is_exported_zarr(out)) as scratch:
            write_zarr(picture, scratch, progress)
    else:
        with new_file(out) as scratch:
            (write_tiff if out.suffix.lower() in _TIFF else write_png)(picture, scratch, progress)
