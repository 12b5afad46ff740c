"""CSV tables with a row for each case, or for each focus."""

from collections.abc import Iterator
from typing import Any

from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.table import slide_row, write_rows
from napari_hcrf.review.case_columns import CASE_COLUMNS

_TOTALS: dict[str, Any] = {
    "fragments": sum,
    "fragments_involved": sum,
    "foci": sum,
    "largest_focus_mm": max,
    "tumour_area_mm2": sum,
}
_CASE_FIGURES = {
    "score": max,
    "tissue_area_mm2": sum,
    **_TOTALS,
    **{f"corrected_{name}": total for name, total in _TOTALS.items()},
}
_FOCUS_COLUMNS = (
    *("case", "image", "fingerprint", "focus", "fragment", "x", "y", "width", "height"),
    *("area_mm2", "length_mm", "probability", "signet_ring_cells", "model", "threshold"),
    *("pathologist", "pathologist_decision", "fragment_left_out"),
)


def write_cases(order: Order) -> None:
    write_rows(order.out, (*CASE_COLUMNS, "pathologist", "lauren_type", *_CASE_FIGURES), _case_rows(order))


def write_foci(order: Order) -> None:
    write_rows(order.out, _FOCUS_COLUMNS, _focus_rows(order))


def _case_rows(order: Order) -> Iterator[dict[str, object]]:
    """A figure is empty unless every slide of the case has it."""
    cases = order.by_case()
    for done, (case, readings) in enumerate(cases):
        order.progress(done / len(cases))
        slides, row = [slide_row(reading) for reading in readings], dict(case)
        for name in ("pathologist", "lauren_type"):
            row[name] = "; ".join(sorted({str(slide[name]) for slide in slides if slide[name]}))
        for name, total in _CASE_FIGURES.items():
            values = [slide.get(name) for slide in slides]
            if len(values) == case["case_slides"] and None not in values:
                row[name] = total(values)
        yield row


def _focus_rows(order: Order) -> Iterator[dict[str, object]]:
    slides = [(case, reading) for case, readings in order.by_case() for reading in readings]
    for done, (case, reading) in enumerate(slides):
        order.progress(done / len(slides))
        measures = reading.measure() if reading.has_model_figures else None
        for number, focus in enumerate(measures.foci if measures and reading.run else (), 1):
            assert measures is not None and reading.run is not None
            slide = case["case"], reading.record.name, reading.record.fingerprint
            place = focus.box.left, focus.box.top, *focus.box.shape[::-1]
            found = focus.area_mm2, focus.length_mm, focus.probability, "yes" if focus.signet else "no"
            model = reading.run.provenance.model, reading.threshold
            left_out = "yes" if measures.fragments[focus.fragment - 1].excluded else None
            has_looked = focus.status != "open"
            own = (
                reading.reader if has_looked or left_out else None,
                focus.status if has_looked else None,
                left_out,
            )
            values = (*slide, number, focus.fragment, *place, *found, *model, *own)
            yield dict(zip(_FOCUS_COLUMNS, values, strict=True))
        reading.forget()
