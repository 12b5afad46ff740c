"""The one way out for the command, the Export panel and napari's Save menu."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.destination import refuse_inputs
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.formats import FORMATS, Style, check_suffix, is_tiff
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.slides.slide import Slide


def export(
    result: AnyResult,
    format: str,
    out: str | os.PathLike[str],
    *,
    reader: str | None = None,
    run: str | None = None,
    only_marks: bool = False,
    scene: int | None = None,
    slide: Slide | None = None,
    box: Box | None = None,
    style: Style = "heat-map",
    progress: OnProgress = silent,
) -> str:
    """Write a result, with one reader's corrections, as the kind of file that the suffix of `out` names.

    `reader` is the login by default, and `run` the key of a finished run other than the current one.
    `only_marks` leaves the model out of a mask or outlines. `scene` is for GeoJSON of a slide with several.
    `box` limits a PNG or JPEG overlay to some level-0 pixels. `slide` stands in for a slide that has moved or
    is no file. Returns what the user must be told: that not all was analysed, or that the work is another's.
    """
    reading = Reading(result, slide, reader, run, only_marks)
    write(reading, format, Path(out), scene=scene, box=box, style=style, progress=progress)
    return f"{reading.caveat} {reading.reader_caveat}".strip()


def write(
    reading: Reading,
    format: str,
    out: Path,
    *,
    scene: int | None = None,
    box: Box | None = None,
    style: Style = "heat-map",
    progress: OnProgress = silent,
) -> str:
    """As `export`, of a reading. What it returns also says how much is unreviewed."""
    check_suffix(format, out)
    if style not in get_args(Style):
        raise SettingsError(f"The style must be one of {', '.join(get_args(Style))}.")
    if box is not None and (format != "overlay" or is_tiff(out)):
        raise SettingsError("Only a PNG or JPEG overlay can be limited to a region.")
    if reading.only_marks and not FORMATS[format].takes_only_marks:
        raise SettingsError("Only a mask or outlines can be limited to the reader's marks.")
    if scene is not None and format != "geojson":
        raise SettingsError("Only GeoJSON is written for one scene.")
    refuse_inputs(out, [reading.result], reading.given_slide.path if reading.given_slide else None)
    order = Order(reading, out, progress, box, style, scene)
    resolve_name(f"napari_hcrf.exchange.{FORMATS[format].writer}")(order)
    progress(1)
    return " ".join(filter(None, (reading.caveat, reading.reader_caveat, reading.unreviewed_note)))
