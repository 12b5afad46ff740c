"""Write polygons as QuPath's GeoJSON or ASAP's XML."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TextIO
from xml.sax.saxutils import quoteattr

import numpy as np
import shapely
from PIL import ImageColor

from napari_hcrf.exchange.export.tracing import without_holes
from napari_hcrf.geometry import Shape

_ASAP_YELLOW = "#F4FA58"


class Labelled(NamedTuple):
    polygon: shapely.Polygon
    label: str | None
    """None for no class."""
    colour: str | None = None
    measurements: Mapping[str, float] | None = None


def write_geojson_text(outlines: Iterable[Labelled], description: str, file: TextIO) -> None:
    file.write(f'{{"type":"FeatureCollection","description":{json.dumps(description)},"features":[')
    for number, (polygon, label, colour, measurements) in enumerate(outlines):
        properties: dict[str, object] = {"objectType": "annotation"}
        if label is not None:
            properties["classification"] = {"name": label} | (
                {"color": ImageColor.getrgb(colour)} if colour else {}
            )
        if measurements is not None:
            properties["measurements"] = dict(measurements)
        rings = [_listed(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygon)]
        feature = {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": properties,
        }
        file.write(
            ("," if number else "") + "\n" + json.dumps(feature, separators=(",", ":"), allow_nan=False)
        )
    file.write("\n]}\n")


def write_asap_text(
    outlines: Iterable[Labelled], origin: Shape, description: str, file: TextIO, spare: Mapping[str, str]
) -> None:
    """ASAP has no holes, and counts from the scanner's canvas, on which the slide's corner is at `origin`.

    `spare` are the colours of groups to list even if no outline is in them.
    """
    # The description may quote a slide's file, and two hyphens would end the comment.
    comment = re.sub(r"-+", "-", "".join(filter(str.isprintable, description)))
    file.write(f'<?xml version="1.0"?>\n<!-- {comment} -->\n<ASAP_Annotations>\n<Annotations>\n')
    groups: dict[str | None, str] = dict(spare.items())
    for number, (polygon, label, colour, _) in enumerate(outlines):
        groups[label] = colour or _ASAP_YELLOW
        for piece in without_holes(polygon):
            file.write(
                f'<Annotation Name="Annotation {number}" Type="Polygon" PartOfGroup={quoteattr(str(label))} '
                f'Color="{groups[label]}">\n<Coordinates>\n'
            )
            corners = _listed(shapely.get_coordinates(piece)[:-1] + origin[::-1])
            file.writelines(
                f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>\n' for order, (x, y) in enumerate(corners)
            )
            file.write("</Coordinates>\n</Annotation>\n")
    file.write("</Annotations>\n<AnnotationGroups>\n")
    for label in filter(None, groups):
        attributes = f'Name={quoteattr(label)} PartOfGroup="None" Color="{groups[label]}"'
        file.write(f"<Group {attributes}><Attributes/></Group>\n")
    file.write("</AnnotationGroups>\n</ASAP_Annotations>\n")


def _listed(corners: np.ndarray) -> list[list[float]]:
    """Whole numbers are written without a point."""
    whole = corners.round()
    return (whole.astype(int) if np.abs(corners - whole).max(initial=0) < 1e-6 else corners).tolist()
