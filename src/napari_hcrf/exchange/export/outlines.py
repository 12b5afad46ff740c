"""Regions out, as GeoJSON for QuPath and XML for ASAP. Each one's class says who called it so."""

from collections.abc import Iterator

from napari_hcrf.exchange.export.masks import probability_plane
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.tracing import sample, trace
from napari_hcrf.exchange.importing.names import PREDICTED_CLASS
from napari_hcrf.exchange.outline_text import Labelled, write_asap_text, write_geojson_text
from napari_hcrf.exchange.palette import COLOURS
from napari_hcrf.exchange.qupath_frame import QuPathFrame
from napari_hcrf.progress import OnProgress, part
from napari_hcrf.review.known import Known
from napari_hcrf.review.reading import Reading

CLASSES = {
    Known.MODEL_TUMOUR: PREDICTED_CLASS,
    Known.TUMOUR: "Tumor",
    Known.BENIGN: "Benign",
    Known.DYSPLASIA: "Dysplasia",
    Known.UNSURE: "Unsure",
    Known.NOT_ANALYSED: "Not analysed",
}


def write_geojson(order: Order) -> None:
    reading = order.reading
    frame = QuPathFrame.of(reading.record.shape, *reading.stored_layout(), order.scene)
    with order.text_file() as file:
        write_geojson_text(_measured(reading, frame, order.progress), reading.notice, file)


def write_asap(order: Order) -> None:
    reading = order.reading
    with order.text_file() as file:
        regions = trace(reading, order.progress)
        outlines = (Labelled(polygon, CLASSES[kind], COLOURS[kind]) for kind, polygon in regions)
        groups = {label: COLOURS[kind] for kind, label in CLASSES.items()}
        write_asap_text(outlines, reading.record.origin, reading.notice, file, groups)


def _measured(reading: Reading, frame: QuPathFrame, progress: OnProgress) -> Iterator[Labelled]:
    regions, probability = trace(reading, part(progress, 0, 0.7)), probability_plane(reading)
    for done, (kind, polygon) in enumerate(regions):
        progress(0.7 + 0.3 * done / len(regions))
        for shown in frame.from_slide(polygon):
            measured = {}
            if spacing_um := reading.record.spacing_um:
                measured["Area mm^2"] = float(f"{shown.area * spacing_um[0] * spacing_um[1] / 1e6:.6g}")
            if kind == Known.MODEL_TUMOUR:
                measured["Mean probability"] = round(float(sample(probability, polygon).mean()) / 255, 2)
            yield Labelled(shown, CLASSES[kind], COLOURS[kind], measured)
