"""One self-contained page about a slide."""

import base64
import io
from datetime import UTC, datetime
from typing import Any

import jinja2

from napari_hcrf.exchange.export.legend import legend_entries, scale_bar
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.overlay import Overlay
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import NOT_LOOKED_FOR, REASON_WORDS, RESEARCH_USE, VERDICT_WORDS
from napari_hcrf.progress import OnProgress, part, silent
from napari_hcrf.review.figures import Measures
from napari_hcrf.review.foci import Focus
from napari_hcrf.review.reading import Reading
from napari_hcrf.review.slide_review import apart
from napari_hcrf.store.opinion import OWN_WORDS, verdict_history

_MOST_REGIONS = 4
_LEAST_REGION_UM = 300
_OVERVIEW_SIDES_PX = 800, 1600
_REGION_SIDES_PX = 320, 640


def write_report(order: Order) -> None:
    with order.text_file() as file:
        file.write(_page(order.reading, order.progress))


def _page(reading: Reading, progress: OnProgress) -> str:
    measures = reading.measure()
    with reading.slide() as slide:
        overlay, close_up = Overlay(reading, slide, "heat-map"), Overlay(reading, slide, "outlines", 4)
        overview = _figure(overlay, reading.bounds, _OVERVIEW_SIDES_PX, part(progress, 0.3, 0.6))
        regions = [
            _figure(close_up, square_round(box, reading), _REGION_SIDES_PX) | {"caption": caption}
            for box, caption in _top_regions(reading, measures)[:_MOST_REGIONS]
        ]
    overlay.kinds_drawn |= close_up.kinds_drawn
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("napari_hcrf.exchange.export", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html").render(
        reading=reading,
        measures=measures,
        overview=overview,
        regions=regions,
        legend=legend_entries(overlay),
        verdicts=VERDICT_WORDS,
        own_words=OWN_WORDS,
        earlier=verdict_history(reading.result.path, reading.reader)[:-1],
        reasons=REASON_WORDS,
        limits=f"{RESEARCH_USE} {NOT_LOOKED_FOR}",
        now=datetime.now(UTC),
    )


def _top_regions(reading: Reading, measures: Measures | None) -> list[tuple[Box, str]]:
    """The foci, rejected ones last; or, where it has none, the worst fields."""
    if measures and measures.foci:
        foci = sorted(measures.foci, key=lambda focus: focus.status == "rejected")
        return [(focus.box, focus_caption(focus)) for focus in foci]
    fields = apart(list(reading.summary.fields)) if reading.summary else []
    return [(Box(*field.box), f"Field, score {field.score:.2f}") for field in fields]


def focus_caption(focus: Focus) -> str:
    status = "not reviewed" if focus.status == "open" else focus.status
    signet = ", signet ring cells?" * focus.signet
    return f"Fragment {focus.fragment}, {focus.length_mm:.2g} mm{signet}, {status}"


def square_round(box: Box, reading: Reading) -> Box:
    """The box with some of its surroundings, moved to lie on the slide."""
    side = round(max(max(box.shape) * 1.1, _LEAST_REGION_UM / max(reading.record.spacing_um or (1,))))
    top, left = (
        max(min((start + stop - side) // 2, size - side), 0)
        for start, stop, size in zip(box[:2], box[2:], reading.record.shape, strict=True)
    )
    return Box(top, left, top + side, left + side).clip(reading.bounds)


def _figure(
    overlay: Overlay, box: Box, sides_px: tuple[int, int], progress: OnProgress = silent
) -> dict[str, Any]:
    picture, step = overlay.picture(box, sides_px, progress)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88, subsampling=0)
    spacing_um = overlay.reading.record.spacing_um
    return {
        "place": [
            100 * edge / size for edge, size in zip(box, overlay.reading.record.shape * 2, strict=True)
        ],
        "jpeg": base64.b64encode(encoded.getvalue()).decode(),
        "aspect": picture.width / picture.height,
        "bar": scale_bar(picture.width * step * spacing_um[1]) if spacing_um else None,
    }
