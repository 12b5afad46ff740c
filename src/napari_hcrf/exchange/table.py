"""A batch as CSV, one row for each slide."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from napari_hcrf.exchange.destination import new_file, refuse_inputs
from napari_hcrf.exchange.formats import check_suffix
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.reading import AnyResult, Reading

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
    "result",
)

_FROM_SUMMARY = {"verdict", "reason", "score", "cpel", "tumour_area_mm2", "tissue_area_mm2"}


def write_csv(
    results: Iterable[AnyResult], out: str | os.PathLike[str], progress: OnProgress = silent
) -> str:
    """Write the table, and return what the user must be told when some slides were not wholly analysed."""
    out = Path(out)
    check_suffix("csv", out)
    every = [Reading(result) for result in results]
    refuse_inputs(out, [reading.result for reading in every])
    total, doubtful = len(every), sum(bool(reading.caveat) for reading in every)
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with (
        new_file(out) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        while every:  # each is let go of once written, with all that it has read
            progress(1 - len(every) / total)
            writer.writerow({column: _cell(value) for column, value in _row(every.pop(0)).items()})
    return (
        f"{doubtful} of {total} slides were not wholly assessed: see the caveat column." if doubtful else ""
    )


def _row(reading: Reading) -> dict[str, object]:
    """The model's columns are for whole slides: a region's verdict is never put in them."""
    record, opinion = reading.record, reading.opinion
    row: dict[str, object] = {
        "image": record.name,
        "analysis": reading.status,
        "pathologist_verdict": opinion.verdict,
        "pathologist": opinion.author,
        "note": opinion.note,
        "caveat": reading.caveat,
        "mpp": record.spacing_um and max(record.spacing_um),
        "fingerprint": record.fingerprint,
        "result": str(reading.result.path),
    }
    if reading.run:
        provenance = reading.run.provenance
        row |= {
            "model": provenance.model,
            "model_hash": provenance.model_hash,
            "threshold": reading.mask.threshold,
        }
    if reading.summary:
        row |= reading.summary.model_dump(include=_FROM_SUMMARY)
        row |= {"corrected_tumour_area_mm2": reading.summary.tumour_area_mm2, "reviewed_area_mm2": 0.0}
        if (reading.is_marked(reading.bounds) or opinion.threshold) and (measures := reading.measure()):
            row |= {
                "corrected_tumour_area_mm2": measures.tumour_area_mm2,
                "reviewed_area_mm2": measures.reviewed_area_mm2,
            }
        if reading.summary.verdict == "not-assessable":
            row["tumour_area_mm2"] = None
        if not reading.has_tumour_area:
            row["corrected_tumour_area_mm2"] = None
    return row


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run text that starts as a formula does.
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value
