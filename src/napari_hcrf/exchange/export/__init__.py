"""The one way out for the command, the Export panel and napari's Save menu."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.destination import refuse_inputs
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.formats import DEFAULT_PAGE, FORMATS, Page, Style, check_suffix, is_tiff
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.case_columns import case_columns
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
    page: Page = DEFAULT_PAGE,
    foci: Sequence[int] = (),
    progress: OnProgress = silent,
) -> str:
    """Write a result, with one reader's corrections, as the kind of file that the suffix of `out` names.

    `reader` is the login by default, and `run` the key of a finished run other than the current one.
    `only_marks` leaves the model out of a mask or outlines. `scene` is for GeoJSON of a slide with several.
    `page` is for a figure, and `foci` are the numbers of those in a case report.
    `box` limits a figure, or a PNG or JPEG overlay, to some level-0 pixels. `slide` stands in for a slide
    that has moved or is no file. Returns what the user must be told: that not all was analysed, or that the
    work is another's.
    """
    reading = Reading(result, slide, reader, run, only_marks)
    write(
        reading, format, Path(out), scene=scene, box=box, style=style, page=page, foci=foci, progress=progress
    )
    return f"{reading.caveat} {reading.reader_caveat}".strip()


def write(
    reading: Reading,
    format: str,
    out: Path,
    *,
    scene: int | None = None,
    box: Box | None = None,
    style: Style = "heat-map",
    page: Page = DEFAULT_PAGE,
    foci: Sequence[int] = (),
    progress: OnProgress = silent,
) -> str:
    """As `export`, of a reading. What it returns also says how much is unreviewed."""
    check_suffix(format, out)
    if style not in get_args(Style):
        raise SettingsError(f"The style must be one of {', '.join(get_args(Style))}.")
    if box is not None and format != "figure" and (format != "overlay" or is_tiff(out)):
        raise SettingsError("Only a figure, or a PNG or JPEG overlay, can be limited to a region.")
    if reading.only_marks and not FORMATS[format].takes_only_marks:
        raise SettingsError("Only a mask or outlines can be limited to the reader's marks.")
    if scene is not None and format != "geojson":
        raise SettingsError("Only GeoJSON is written for one scene.")
    refuse_inputs(out, [reading.result], reading.given_slide.path if reading.given_slide else None)
    if FORMATS[format].gathers:
        write_together([reading], format, out, foci=foci, progress=progress)
    else:
        _carry_out(format, Order([reading], out, progress, box, style, scene, page))
    return " ".join(filter(None, (reading.caveat, reading.reader_caveat, reading.unreviewed_note)))


def write_together(
    readings: Sequence[Reading],
    format: str,
    out: Path,
    *,
    cases: Path | None = None,
    listed: Iterable[Path] = (),
    foci: Sequence[int] = (),
    progress: OnProgress = silent,
) -> str:
    """Write one reader's readings into one file, and return what the user must be told of them.

    `cases` is a table of slides and their cases. `listed` are further slides that count towards the cases.
    """
    check_suffix(format, out)
    refuse_inputs(out, [reading.result for reading in readings])
    of_cases, grouping = case_columns(readings, cases, listed)
    for table in filter(None, (cases, *grouping.tables)):
        refuse_inputs(out, [], Path(table))
    where = ": see the caveat column" if format == "csv" else ""
    counts = {
        f"were not wholly assessed{where}": sum(bool(each.caveat) for each in readings),
        "have only other readers' work": sum(bool(each.reader_caveat) for each in readings),
    }
    _carry_out(format, Order(readings, out, progress, foci=foci, cases=of_cases))
    told = [f"{count} of {len(readings)} slides {words}." for words, count in counts.items() if count]
    return " ".join([*told, grouping.caveat]).strip()


def _carry_out(format: str, order: Order) -> None:
    resolve_name(f"napari_hcrf.exchange.{FORMATS[format].writer}")(order)
    order.progress(1)
