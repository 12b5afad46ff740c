"""Regions out, as GeoJSON for QuPath and XML for ASAP. Each one's class says who called it so."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

import shapely
from PIL import ImageColor

from napari_hcrf.exchange.export.masks import probability_plane
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.tracing import sample, trace, without_holes
from napari_hcrf.exchange.importing.names import PREDICTED_CLASS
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
    frame = QuPathFrame.of(order.reading.record.shape, *order.reading.stored_layout(), order.scene)
    with order.text_file() as file:
        _write_geojson(order.reading, frame, file, order.progress)


def _write_geojson(reading: Reading, frame: QuPathFrame, file: TextIO, progress: OnProgress) -> None:
    regions = trace(reading, part(progress, 0, 0.7))
    probability = probability_plane(reading)

    def features() -> Iterator[dict[str, Any]]:
        for done, (kind, polygon) in enumerate(regions):
            progress(0.7 + 0.3 * done / len(regions))
            for shown in frame.from_slide(polygon):
                measured = {}
                if spacing_um := reading.record.spacing_um:
                    measured["Area mm^2"] = float(f"{shown.area * spacing_um[0] * spacing_um[1] / 1e6:.6g}")
                if kind == Known.MODEL_TUMOUR:
                    measured["Mean probability"] = round(float(sample(probability, polygon).mean()) / 255, 2)
                yield _feature(shown, CLASSES[kind], COLOURS[kind], measured)

    _write_features(features(), reading.notice, file)


def write_asap(order: Order) -> None:
    with order.text_file() as file:
        _write_asap(order.reading, file, order.progress)


def _write_asap(reading: Reading, file: TextIO, progress: OnProgress) -> None:
    """ASAP has no holes, and counts from the corner of the scanner's canvas."""
    file.write(
        f'<?xml version="1.0"?>\n<!-- {_comment(reading.notice)} -->\n<ASAP_Annotations>\n<Annotations>\n'
    )
    for number, (kind, polygon) in enumerate(trace(reading, progress)):
        for piece in without_holes(polygon):
            file.write(
                f'<Annotation Name="Annotation {number}" Type="Polygon" PartOfGroup="{CLASSES[kind]}" '
                f'Color="{COLOURS[kind]}">\n<Coordinates>\n'
            )
            corners = shapely.get_coordinates(piece)[:-1].round().astype(int) + reading.record.origin[::-1]
            file.writelines(
                f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>\n'
                for order, (x, y) in enumerate(corners.tolist())
            )
            file.write("</Coordinates>\n</Annotation>\n")
    file.write("</Annotations>\n<AnnotationGroups>\n")
    for kind, name in CLASSES.items():
        file.write(f'<Group Name="{name}" PartOfGroup="None" Color="{COLOURS[kind]}"><Attributes/></Group>\n')
    file.write("</AnnotationGroups>\n</ASAP_Annotations>\n")


def _comment(text: str) -> str:
    """Text that cannot end an XML comment. It may quote the names of pictures in the slide's file."""
    return re.sub(r"-+", "-", "".join(filter(str.isprintable, text)))


def _feature(
    geometry: shapely.Polygon, label: str, colour: str, measurements: Mapping[str, float]
) -> dict[str, Any]:
    rings = [
        shapely.get_coordinates(ring).round().astype(int).tolist() for ring in shapely.get_rings(geometry)
    ]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {
            "objectType": "annotation",
            "classification": {"name": label, "color": ImageColor.getrgb(colour)},
            "measurements": dict(measurements),
        },
    }


def _write_features(features: Iterable[dict[str, Any]], description: str, file: TextIO) -> None:
    file.write(f'{{"type":"FeatureCollection","description":{json.dumps(description)},"features":[')
    for number, item in enumerate(features):
        file.write(("," if number else "") + "\n" + json.dumps(item, separators=(",", ":"), allow_nan=False))
    file.write("\n]}\n")
