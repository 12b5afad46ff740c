"""GeoJSON as QuPath reads and writes it: level-0 pixels from the corner of the scanned area."""

import json
from collections.abc import Iterator
from typing import Any

import shapely

from napari_hcrf.exchange.importing.dsa import is_dsa, parse_dsa
from napari_hcrf.exchange.importing.names import name_key
from napari_hcrf.exchange.importing.outline import Outline, Placement, UnusableError, label_of, polygon
from napari_hcrf.exchange.importing.wsinfer import probabilities, tile

_NO_AREA = {"Point", "MultiPoint", "LineString", "MultiLineString"}
_DETECTIONS = {"detection", "cell", "tile"}
_CONTAINERS = {"root", "tmacore"}
_CLASS_KEYS = {"class", "classname", "label", "category", "group", "diagnosis"}
_NOTE_KEYS = {"type", "title", "text", "description", "annotationdescription", "comment", "note"}
_SILENT_KEYS = {
    *("id", "geometry", "nucleusgeometry", "coordinates", "geometries", "bbox", "crs", "plane", "isellipse"),
    *("properties", "objecttype", "classification", "name", "measurements", "childobjects", "islocked"),
    *("color", "colorrgb"),
}


def parse_json(data: bytes, placement: Placement) -> Iterator[Outline]:
    """The outlines of GeoJSON, or of the Digital Slide Archive's JSON."""
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        raise UnusableError(f"is not valid JSON at line {error.lineno}") from error
    return _outlines(document, placement)


def _outlines(item: Any, placement: Placement, collection: object = None) -> Iterator[Outline]:
    if isinstance(item, list):
        for feature in item:
            yield from _outlines(feature, placement, collection)
    elif "features" in item:
        yield from _outlines(item["features"], placement, item.get("name"))
    elif "geometry" not in item and is_dsa(item):
        yield from parse_dsa(item)
    else:
        properties = item.get("properties") or {}
        if (kind := _kind(item, properties)) not in _CONTAINERS:
            yield from _feature(item, properties, kind, placement, collection)
        yield from _outlines(properties.get("childObjects") or [], placement)


def _kind(item: Any, properties: Any) -> str:
    """QuPath has spelt one kind as tmaCore, as tma_core, and as the id TMACoreObject."""
    kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
    return name_key(str(kind)).removeprefix("path").removesuffix("object")


def _feature(
    item: Any, properties: Any, kind: str, placement: Placement, collection: object
) -> Iterator[Outline]:
    areas = _areas(item.get("geometry", item))
    classification = _class_name(properties.get("classification") or item.get("classification"))
    if not classification and (found := probabilities(_measurements(properties))):
        return (tile(area, found, placement) for area in areas)
    others = [*_members(properties), *(member for member in _members(item) if member[0] != "type")]
    label = label_of(
        [classification],
        [_class_name(value) for key, value in others if name_key(key) in _CLASS_KEYS],
        [properties.get("name") or item.get("name")],
        [_remark(key, value) for key, value in others],
        [collection, f"Unclassified {kind}" if kind in _DETECTIONS else ""],
    )
    colour = str(properties.get("color") or "")
    return (Outline(area, label, kind in _DETECTIONS, colour) for area in areas)


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict) and classification:
        names = classification.get("name") or ": ".join(classification.get("names", ()))
        return str(names or classification.get("value") or "").strip() or "Unnamed class"
    return "" if classification in (None, {}) else str(classification).strip()


def _measurements(properties: Any) -> dict[str, Any]:
    """Older versions list them."""
    measured = properties.get("measurements") or {}
    return {each["name"]: each["value"] for each in measured} if isinstance(measured, list) else measured


def _members(holder: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Whatever else an object states, any of which may be its class."""
    for key, value in holder.items():
        if isinstance(value, dict) and name_key(key) not in _SILENT_KEYS | _CLASS_KEYS:
            yield from value.items()
        elif name_key(key) not in _SILENT_KEYS and value not in (None, "", []):
            yield key, value


def _remark(key: str, value: object) -> str:
    if isinstance(value, str) and name_key(key) in _NOTE_KEYS:
        return value
    return key if isinstance(value, float) else f"{key}: {value}"  # or each area would be a class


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
