"""Regions out, as GeoJSON for QuPath and XML for ASAP. Each one's class says who called it so."""

from collections.abc import Iterator
from typing import Any, TextIO

import shapely

from napari_hcrf.exchange.export.overlay import KIND_COLOURS
from napari_hcrf.exchange.export.planes import Kind, probability_plane
from napari_hcrf.exchange.export.tracing import sample, trace, without_holes
from napari_hcrf.exchange.importing.geojson import feature, write_features
from napari_hcrf.exchange.importing.outline import PREDICTED_CLASS
from napari_hcrf.progress import OnProgress, part
from napari_hcrf.review.reading import Reading

CLASSES = {
    Kind.PREDICTED: PREDICTED_CLASS,
    Kind.TUMOUR: "Tumor",
    Kind.BENIGN: "Benign",
    Kind.NOT_ANALYSED: "Not analysed",
}


def write_geojson(reading: Reading, file: TextIO, progress: OnProgress) -> None:
    regions = trace(reading, part(progress, 0, 0.7))
    probability = probability_plane(reading)

    def features() -> Iterator[dict[str, Any]]:
        for done, (kind, polygon) in enumerate(regions):
            progress(0.7 + 0.3 * done / len(regions))
            measured = {}
            if spacing_um := reading.record.spacing_um:
                measured["Area mm^2"] = float(f"{polygon.area * spacing_um[0] * spacing_um[1] / 1e6:.6g}")
            if kind == Kind.PREDICTED:
                measured["Mean probability"] = round(float(sample(probability, polygon).mean()) / 255, 2)
            yield feature(polygon, CLASSES[kind], KIND_COLOURS[kind], measured)

    write_features(features(), reading.notice, file)


def write_asap(reading: Reading, file: TextIO, progress: OnProgress) -> None:
    """ASAP has no holes, and counts from the corner of the scanner's canvas. No user's text goes in."""
    file.write(f'<?xml version="1.0"?>\n<!-- {reading.notice} -->\n<ASAP_Annotations>\n<Annotations>\n')
    for number, (kind, polygon) in enumerate(trace(reading, progress)):
        for piece in without_holes(polygon):
            file.write(
                f'<Annotation Name="Annotation {number}" Type="Polygon" PartOfGroup="{CLASSES[kind]}" '
                f'Color="{KIND_COLOURS[kind]}">\n<Coordinates>\n'
            )
            corners = shapely.get_coordinates(piece)[:-1].round().astype(int) + reading.record.origin[::-1]
            file.writelines(
                f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>\n'
                for order, (x, y) in enumerate(corners.tolist())
            )
            file.write("</Coordinates>\n</Annotation>\n")
    file.write("</Annotations>\n<AnnotationGroups>\n")
    for kind, name in CLASSES.items():
        file.write(
            f'<Group Name="{name}" PartOfGroup="None" Color="{KIND_COLOURS[kind]}"><Attributes/></Group>\n'
        )
    file.write("</AnnotationGroups>\n</ASAP_Annotations>\n")
