"""A batch as CSV, one row for each slide."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from napari_hcrf.exchange.destination import new_file
from napari_hcrf.exchange.export import write_together
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.case_columns import CASE_COLUMNS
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

_READERS_AREAS = "dysplasia_area_mm2", "unsure_area_mm2", "reviewed_area_mm2"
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
    every = [Reading(result, slide, reader, run) for result in results]
    table = Path(cases) if cases else None
    return write_together(every, "csv", Path(out), cases=table, listed=listed, progress=progress)


def write_slides(order: Order) -> None:
    def rows() -> Iterator[dict[str, object]]:
        for done, (reading, case) in enumerate(zip(order.readings, order.cases, strict=True)):
            order.progress(done / len(order.readings))
            yield slide_row(reading) | case

    write_rows(order.out, COLUMNS, rows())


def write_rows(out: Path, columns: Sequence[str], rows: Iterable[dict[str, object]]) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with (
        new_file(out) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: as_cell(value) for column, value in row.items()} for row in rows)


def slide_row(reading: Reading) -> dict[str, object]:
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
        if opinion.verdict or measures.is_readers:  # Or the model's figures would pass for the reader's.
            row |= {f"corrected_{name}": value for name, value in measures.reader.rounded().items()}
            row |= {name: getattr(measures, name) for name in _READERS_AREAS}
            row["corrected_tumour_area_mm2"] = measures.reader.tumour_area_mm2
    reading.forget()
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
