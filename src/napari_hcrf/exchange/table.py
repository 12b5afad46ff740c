"""A batch as CSV, one row for each slide."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from napari_hcrf.exchange.destination import new_file, refuse_inputs
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.formats import check_suffix
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.case_columns import CASE_COLUMNS, case_columns
from napari_hcrf.review.figures import FIGURE_NAMES
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.slides.slide import Slide

COLUMNS = (
    "image",
    "analysis",
    "verdict",
    "reason",
    "score",
    "cpel",
    "tumour_area_mm2",
    "corrected_tumour_area_mm2",
    "tissue_area_mm2",
    "reviewed_area_mm2",
    "pathologist_verdict",
    "pathologist",
    "note",
    "caveat",
    "mpp",
    "model",
    "model_hash",
    "threshold",
    "fingerprint",
    *FIGURE_NAMES,
    *(f"corrected_{name}" for name in FIGURE_NAMES),
    "dysplasia_area_mm2",
    "unsure_area_mm2",
    "lauren_type",
    "other_readers",
    *CASE_COLUMNS,
)

_FROM_SUMMARY = {"verdict", "reason", "score", "cpel", "tissue_area_mm2"}


def write_csv(
    results: Iterable[AnyResult],
    out: str | os.PathLike[str],
    progress: OnProgress = silent,
    *,
    reader: str | None = None,
    run: str | None = None,
    slide: Slide | None = None,
    cases: str | os.PathLike[str] | None = None,
    listed: Iterable[Path] = (),
) -> str:
    """Write one reader's table, and return what the user must be told of the slides in it.

    `cases` is a table of slides and their cases. `listed` are further slides that count towards the cases.
    `run` and `slide` are as for `export`, and suit a single result.
    """
    out = Path(out)
    check_suffix("csv", out)
    every = [Reading(result, slide, reader, run) for result in results]
    refuse_inputs(out, [reading.result for reading in every])
    counts = {
        "were not wholly assessed: see the caveat column": sum(bool(each.caveat) for each in every),
        "have only other readers' work: see other_readers": sum(bool(each.reader_caveat) for each in every),
    }
    caveat = " ".join(f"{count} of {len(every)} slides {words}." for words, count in counts.items() if count)
    return f"{caveat} {_write(every, out, progress, Path(cases) if cases else None, listed)}".strip()


def write_row(order: Order) -> None:
    _write([order.reading], order.out, order.progress)


def _write(
    every: list[Reading],
    out: Path,
    progress: OnProgress,
    cases: Path | None = None,
    listed: Iterable[Path] = (),
) -> str:
    """Write the rows, and return what the user must be told of their cases."""
    of_cases, grouping = case_columns(every, cases, listed)
    for table in filter(None, (cases, *grouping.tables)):
        refuse_inputs(out, [], Path(table))
    total = len(every)
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with (
        new_file(out) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        for of_case in of_cases:  # each reading is let go of once written, with all that it has read
            progress(1 - len(every) / total)
            row = _row(every.pop(0)) | of_case
            writer.writerow({column: as_cell(value) for column, value in row.items()})
    return grouping.caveat


def _row(reading: Reading) -> dict[str, object]:
    """The model's columns are for whole slides: a region's verdict is never put in them."""
    record, opinion = reading.record, reading.opinion
    row: dict[str, object] = {
        "image": record.name,
        "analysis": reading.coverage,
        "pathologist_verdict": opinion.verdict,
        "pathologist": reading.reader if reading.has_read else None,
        "lauren_type": opinion.lauren_type,
        "note": opinion.note,
        "other_readers": "; ".join(reading.other_readers),
        "caveat": reading.caveat,
        "mpp": record.spacing_um and max(record.spacing_um),
        "fingerprint": record.fingerprint,
    }
    if reading.run:
        provenance = reading.run.provenance
        row |= {
            "model": provenance.model,
            "model_hash": provenance.model_hash,
            "threshold": reading.threshold,
        }
    if reading.summary is None:
        return row
    row |= reading.summary.model_dump(include=_FROM_SUMMARY)
    if reading.summary.is_assessable:
        row["tumour_area_mm2"] = reading.summary.tumour_area_mm2
    if reading.has_reader_figures and (measures := reading.measure()):
        row |= measures.model.rounded() if reading.has_model_figures else {}
        row |= {f"corrected_{name}": value for name, value in measures.reader.rounded().items()}
        row |= {
            name: getattr(measures, name)
            for name in ("dysplasia_area_mm2", "unsure_area_mm2", "reviewed_area_mm2")
        }
        row["corrected_tumour_area_mm2"] = measures.reader.tumour_area_mm2
    return row


def as_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run text that starts as a formula does.
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value
