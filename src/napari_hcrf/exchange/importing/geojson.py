"""GeoJSON as QuPath reads and writes it: level-0 pixels from the corner of the scanned area."""

import json
from collections.abc import Iterator
from typing import Any

import shapely

from napari_hcrf.exchange.importing.outline import UNCLASSIFIED, Outline, UnusableError, polygon

_NO_AREA = {"Point", "MultiPoint", "LineString", "MultiLineString"}
# Older versions of QuPath give the type of an object as its id.
_DETECTIONS = {"detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject"}
_CONTAINERS = {"root", "tmaCore", "PathRootObject", "TMACoreObject"}


def parse_geojson(data: bytes) -> Iterator[Outline]:
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        raise UnusableError(f"is not valid JSON at line {error.lineno}") from error
    return _outlines(document)


def _outlines(item: Any) -> Iterator[Outline]:
    if isinstance(item, list) or "features" in item:
        for feature in item if isinstance(item, list) else item["features"]:
            yield from _outlines(feature)
        return
    properties = item.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
    if kind not in _CONTAINERS:
        classification = _class_name(properties.get("classification"))
        label = classification or str(properties.get("name") or "").strip() or UNCLASSIFIED
        for area in _areas(item.get("geometry", item)):
            yield Outline(area, label, bool(classification), kind in _DETECTIONS)
    yield from _outlines(properties.get("childObjects") or [])


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    return str(classification or "").strip()


def _areas(geometry: Any) -> Iterator[shapely.Geometry]:
    kind = geometry["type"] if geometry else "Point"
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _areas(member)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]:
            yield polygon(*rings or [[]])
    elif kind in _NO_AREA:
        yield shapely.Polygon()
    else:
        raise UnusableError("is JSON, but not GeoJSON")
