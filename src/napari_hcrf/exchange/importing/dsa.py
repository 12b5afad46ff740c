"""The Digital Slide Archive's JSON: annotations whose elements are in level-0 pixels."""

from collections.abc import Iterator
from typing import Any

import shapely
from shapely import affinity

from napari_hcrf.exchange.importing.outline import (
    Outline,
    UnusableError,
    ellipse,
    label_of,
    polygon,
    rectangle,
)


def is_dsa(item: Any) -> bool:
    """The server wraps an annotation in a record of its own."""
    return "elements" in item or "annotation" in item


def parse_dsa(item: Any) -> Iterator[Outline]:
    annotation = item.get("annotation", item)
    shared = [annotation.get("name")], [annotation.get("description")]
    for element in annotation["elements"]:
        label = label_of([element.get("group")], [(element.get("label") or {}).get("value")], *shared)
        yield Outline(_area(element), label, colour=str(element.get("lineColor", "")))


def _area(element: Any) -> shapely.Geometry:
    kind = element["type"]
    if kind == "polyline" and (element.get("closed") or element["points"][0] == element["points"][-1]):
        return polygon(element["points"], *element.get("holes") or ())
    if kind in ("polyline", "point", "arrow"):
        return shapely.Polygon()
    if kind not in ("circle", "ellipse", "rectangle", "rectanglegrid"):
        raise UnusableError(f"holds a {str(kind)[:20]!r} element, and only shapes can be read")
    x, y = element["center"][:2]
    if kind == "circle":
        return ellipse((x, y), element["radius"])
    across, down = element["width"] / 2, element["height"] / 2
    if kind == "ellipse":
        upright = ellipse((x, y), (across, down))
    else:
        upright = rectangle((x - across, y - down), (x + across, y + down))
    turned = affinity.rotate(upright, element.get("rotation", 0), (x, y), use_radians=True)
    return polygon(shapely.get_coordinates(turned))
