"""Write outlines like those of another file: SVG, ASAP's XML, or else QuPath's GeoJSON."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely

from napari_hcrf.exchange.export.outlines import CLASSES
from napari_hcrf.exchange.export.tracing import trace_kinds, without_holes
from napari_hcrf.exchange.importing.outline import UNCLASSIFIED, Outline, Placement
from napari_hcrf.exchange.importing.outline_file import told_apart
from napari_hcrf.exchange.importing.outlines import contents, read_outlines
from napari_hcrf.exchange.importing.xml_outlines import svg_page, xml_root
from napari_hcrf.exchange.outline_text import Labelled, write_asap_text, write_geojson_text
from napari_hcrf.exchange.qupath_frame import QuPathFrame
from napari_hcrf.exchange.relabelling.old_mask import OldMask
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.geometry.raster import Raster
from napari_hcrf.progress import silent
from napari_hcrf.review.draft import ReadMarks
from napari_hcrf.review.known import Known
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.stamps import Mark

_DESCRIPTION = "Relabelled; see relabelled.csv."
_SUFFIXES = {"svg": ".svg", "ASAP_Annotations": ".xml"}


class OutlineFiles:
    """The format of a file of outlines. Without one to copy, it is the papers' SVG."""

    def __init__(self, like: OldMask | None) -> None:
        self._like, self._suffix, self._scale = like, ".svg", np.ones(2)
        classes = like.classes if like else {}
        self._names = {mark: name for name, mark in classes.items() if mark}
        if not classes or list(classes) == [UNCLASSIFIED]:
            self._names = {Mark.TUMOUR: UNCLASSIFIED}
        for mark in {Mark.TUMOUR, *self._names}:
            if list(classes.values()).count(mark) > 1 or mark not in self._names:  # No grade is guessed.
                self._names[mark] = CLASSES[Known(mark)]
        if like is not None and (path := like.entry.mask) is not None:
            suffix, data = contents(path)
            if suffix in (".xml", ".svg", ".annotations", ".ndpa"):
                root = xml_root(data)
                suffix = _SUFFIXES.get(root.tag, ".geojson")
                if root.tag == "svg":
                    self._scale = svg_page(root, like.slide.shape)[1] / like.slide.shape[::-1]
            suffix = suffix if suffix in (".svg", ".xml", ".json") else ".geojson"
            self._suffix = suffix + ".gz" * (path.suffix.lower() == ".gz")

    def step_for(self, image: Shape) -> Pair:
        return 1.0, 1.0

    def suffix_for(self, old: OldMask) -> str:
        return self._suffix

    def held(self, marks: np.ndarray) -> np.ndarray:
        """The marks as they will be read back: a class that the file does not name is background."""
        return marks * np.isin(marks, list(self._names))

    def write(self, path: Path, old: OldMask, new: ReadMarks) -> None:
        """Outlines that no change touches stay as they were drawn. The rest follow the edges of pixels."""
        whole, kept = Box.of(old.slide.shape), self._untouched(old, new)
        drawn = sorted(
            (each for each in kept if old.classes[each.label]), key=lambda each: -each.geometry.area
        )
        shown = Raster([each.geometry for each in drawn], [old.classes[each.label] for each in drawn])

        def missing(box: Box) -> np.ndarray:
            marks = self.held(new(box, 1))
            return marks * (marks != shown.read(box))

        traced = trace_kinds(missing, whole, silent)
        outlines = kept + [Outline(polygon, self._names[Mark(kind)]) for kind, polygon in traced]
        if self._suffix.startswith(".svg"):
            data = _svg(outlines, whole.shape, self._scale)
        else:
            data = (
                _asap(outlines, old.slide.origin)
                if self._suffix.startswith(".xml")
                else _geojson(outlines, old.slide)
            )
        path.write_bytes(gzip.compress(data) if self._suffix.endswith(".gz") else data)

    def _untouched(self, old: OldMask, new: ReadMarks) -> list[Outline]:
        if old.entry.mask is None:
            return []

        def differs(box: Box) -> np.ndarray:
            return (old.marks(box, 1) != self.held(new(box, 1))).view(np.uint8)

        # Shrunk to the centres of the pixels, which are what an outline holds or does not.
        changes = [
            each.polygon.buffer(-0.49) for each in trace_kinds(differs, Box.of(old.slide.shape), silent)
        ]
        tree = shapely.STRtree(changes)
        return [
            each
            for each in told_apart(read_outlines(old.entry.mask, Placement.of(old.slide)))
            if not each.geometry.is_empty
            and not (old.classes[each.label] and len(tree.query(each.geometry, "intersects")))
        ]


def _corners(outline: Outline) -> list[np.ndarray]:
    """Polygons without holes, which SVG polygons lack."""
    parts = shapely.get_parts(outline.geometry)
    return [shapely.get_coordinates(piece)[:-1] for part in parts for piece in without_holes(part)]


def _svg(outlines: list[Outline], shape: Shape, scale: np.ndarray) -> bytes:
    width, height = (f"{side:.10g}" for side in scale * shape[::-1])
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", width=width, height=height)
    for outline in outlines:
        named = {} if outline.label == UNCLASSIFIED else {"class": outline.label}
        for corners in _corners(outline):
            points = " ".join(f"{x:.10g},{y:.10g}" for x, y in (corners * scale).tolist())
            SubElement(root, "polygon", named, fill="white", points=points)
    return tostring(root, "utf-8", xml_declaration=True)


def _labelled(outlines: list[Outline]) -> Iterator[Labelled]:
    for outline in outlines:
        label = None if outline.label == UNCLASSIFIED else outline.label
        yield from (Labelled(part, label) for part in shapely.get_parts(outline.geometry))


def _asap(outlines: list[Outline], origin: Shape) -> bytes:
    text = io.StringIO()
    write_asap_text(_labelled(outlines), origin, _DESCRIPTION, text, {})
    return text.getvalue().encode()


def _geojson(outlines: list[Outline], slide: Slide) -> bytes:
    frame, text = QuPathFrame.of(slide.shape, slide.orientation, slide.scenes, None), io.StringIO()
    shown = (
        each._replace(polygon=part) for each in _labelled(outlines) for part in frame.from_slide(each.polygon)
    )
    write_geojson_text(shown, _DESCRIPTION, text)
    return text.getvalue().encode()
