"""The XML dialects: ASAP, Aperio ImageScope, Hamamatsu NDPA, and SVG polygons."""

import re
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import shapely
from defusedxml import DefusedXmlException, ElementTree

from napari_hcrf.exchange.importing.outline import (
    UNCLASSIFIED,
    Outline,
    Placement,
    UnusableError,
    ellipse,
    polygon,
    refuse_tangles,
)

_SVG_REFUSED = {"path", "rect", "circle", "ellipse", "use", "svg"}
_SVG_UNSEEN = {"defs", "clipPath", "mask", "marker", "pattern", "symbol", "metadata"}


def parse_xml(data: bytes, placement: Placement) -> Iterator[Outline]:
    parser = ElementTree.DefusedXMLParser()
    # Like entities, default attributes and namespaces are copied into every element that uses them.
    parser.parser.AttlistDeclHandler = _refuse_declaration
    parser.parser.StartNamespaceDeclHandler = lambda _, name: len(name or "") > 200 and _refuse_declaration()
    try:
        parser.feed(data)
        root = parser.close()
    except ParseError as error:
        raise UnusableError(f"is not valid XML at line {error.position[0]}") from error
    except DefusedXmlException:
        _refuse_declaration()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    parsers = {"ASAP_Annotations": _asap, "Annotations": _imagescope, "annotations": _ndpa, "svg": _svg}
    if root.tag not in parsers:
        raise UnusableError("is XML, but not from ASAP, ImageScope or NDP.view")
    return parsers[root.tag](root, placement)


def _refuse_declaration(*_: object) -> NoReturn:
    raise UnusableError("declares XML entities or defaults, which are not read")


def _number(text: str | None) -> float:
    """These tools write decimals as the computer's language does, and never group thousands."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError as error:
        raise UnusableError(f"has the coordinate {(text or '')[:20]!r}, which is not a number") from error


def _on_slide(points: list[Element], placement: Placement) -> np.ndarray:
    corners = [(_number(point.get("X")), _number(point.get("Y"))) for point in points]
    return np.reshape(corners, (-1, 2)) - placement.origin[::-1]


def _asap(root: Element, placement: Placement) -> Iterator[Outline]:
    for annotation in root.iterfind("Annotations/Annotation"):
        points = sorted(
            annotation.iterfind("Coordinates/Coordinate"), key=lambda point: int(point.get("Order", 0))
        )
        is_area = annotation.get("Type", "").strip() not in ("Dot", "PointSet", "Measurement")
        area = polygon(_on_slide(points, placement) if is_area else [])
        group, name = annotation.get("PartOfGroup", "").strip(), annotation.get("Name", "").strip()
        if group not in ("", "None"):
            yield Outline(area, group, is_class=True)
        else:
            yield Outline(area, UNCLASSIFIED if re.fullmatch(r"(Annotation \d+)?", name) else name)


def _imagescope(root: Element, placement: Placement) -> Iterator[Outline]:
    """A layer is a class, and its negative regions are holes in its other regions."""
    layers = [layer for layer in root.iterfind("Annotation") if layer.find("Regions/Region") is not None]
    for number, layer in enumerate(layers, 1):
        name = _layer_name(layer)
        drawn: dict[bool, list[tuple[shapely.Geometry, str]]] = {True: [], False: []}
        for region in layer.iterfind("Regions/Region"):
            negative = region.get("NegativeROA", "").strip() == "1"
            drawn[negative].append((_imagescope_area(region, placement), region.get("Text", "").strip()))
        holes = np.array([area for area, _ in drawn[True]], object)
        if len(holes):
            refuse_tangles([area for area, _ in drawn[True] + drawn[False]])
        tree = shapely.STRtree(holes)
        for area, text in drawn[False]:
            # A region drawn inside a hole is an island, not a part of the hole.
            cuts = [hole for hole in holes[tree.query(area)] if not hole.contains_properly(area)]
            label = name or text or (f"Layer {layer.get('Id', number)}" if len(layers) > 1 else UNCLASSIFIED)
            yield Outline(area.difference(shapely.union_all(cuts)) if cuts else area, label, len(layers) > 1)


def _layer_name(layer: Element) -> str:
    names = [layer.get("Name", "")]
    for attribute in layer.iterfind("Attributes/Attribute"):
        names += [attribute.get("Value", ""), attribute.get("Name", "")]
    return next((name.strip() for name in names if name.strip() not in ("", "Description")), "")


def _imagescope_area(region: Element, placement: Placement) -> shapely.Geometry:
    corners, kind = _on_slide(region.findall("Vertices/Vertex"), placement), region.get("Type", "").strip()
    if len(corners) == 2 and kind == "2":
        return ellipse(corners.mean(axis=0), np.ptp(corners, axis=0) / 2)
    if len(corners) == 2 and kind == "1":
        return polygon(
            [corners[0], (corners[1, 0], corners[0, 1]), corners[1], (corners[0, 0], corners[1, 1])]
        )
    return polygon(corners)


def _ndpa(root: Element, placement: Placement) -> Iterator[Outline]:
    """Coordinates are nanometres from the centre of the glass."""
    if placement.centre_nm is None or placement.spacing_um is None:
        raise UnusableError("can be placed only on the Hamamatsu slide that it was drawn on")
    pixel_nm = np.array(placement.spacing_um[::-1]) * 1000
    corner = np.array(placement.centre_nm[::-1]) / pixel_nm - np.array(placement.shape[::-1]) / 2

    def place(points: list[Element]) -> np.ndarray:
        places_nm = [(_number(point.findtext("x")), _number(point.findtext("y"))) for point in points]
        return np.reshape(places_nm, (-1, 2)) / pixel_nm - corner

    for state in root.iterfind("ndpviewstate"):
        for shape in state.iterfind("annotation"):
            if shape.get("type") == "circle":
                area = ellipse(place([shape]), _number(shape.findtext("radius")) / pixel_nm)
            else:
                is_line = shape.findtext("closed", "").strip() == "0"
                area = polygon([] if is_line else place(shape.findall("pointlist/point")))
            yield Outline(area, state.findtext("title", "").strip() or UNCLASSIFIED)


def _svg(root: Element, placement: Placement) -> Iterator[Outline]:
    """The drawing is stretched over the image, so it still fits a copy that was shrunk."""
    page = _numbers(root.get("viewBox") or f"0 0 {root.get('width', '')} {root.get('height', '')}")
    corner, size = (page[:2], page[2:]) if len(page) == 4 else (np.zeros(2), np.array(placement.shape[::-1]))
    if not placement.fits((size[1], size[0])):
        raise UnusableError(f"is {size[0]:g} × {size[1]:g}, which is not the shape of this image")
    for shape in _svg_polygons(root):
        yield Outline(
            polygon(
                (_numbers(shape.get("points", "")).reshape(-1, 2) - corner) * placement.shape[::-1] / size
            )
        )


def _svg_polygons(group: Element) -> Iterator[Element]:
    for element in (child for child in group if child.tag not in _SVG_UNSEEN):
        if element.tag in _SVG_REFUSED or element.get("transform"):
            raise UnusableError("holds curves or transforms. Only an SVG's plain polygons can be read")
        if element.tag in ("polygon", "polyline"):
            yield element
        yield from _svg_polygons(element)


def _numbers(text: str) -> np.ndarray:
    return np.array(re.findall(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", text), float)
