"""Take outlines or a mask into a result's corrections, as one action that can be undone."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing.classes import chosen_marks, default_marks, listed
from napari_hcrf.exchange.importing.mask_image import MASK_SUFFIXES, MaskImage
from napari_hcrf.exchange.importing.outline import Outline, Placement
from napari_hcrf.exchange.importing.outlines import OUTLINE_SUFFIXES, read_outlines, refuse_off_slide
from napari_hcrf.exchange.palette import OUTLINED
from napari_hcrf.geometry import Box, uniform_value
from napari_hcrf.geometry.raster import Raster, bounds
from napari_hcrf.progress import OnProgress, part, silent
from napari_hcrf.review.known import Known
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.stamps import Mark, Stamp

IMPORT_SUFFIXES = OUTLINE_SUFFIXES + MASK_SUFFIXES

_WINDOW_PX = 2048


def import_annotation(
    result: AnyResult,
    annotation: str | os.PathLike[str],
    *,
    tumour: Collection[str] = (),
    benign: Collection[str] = (),
    reader: str | None = None,
    slide: Slide | None = None,
    progress: OnProgress = silent,
) -> str:
    """Import the named classes, or else those that plainly mean tumour or benign. Returns what was taken."""
    pending = Import(result, annotation, slide, part(progress, 0, 0.4), reader)
    return pending.apply(chosen_marks(pending.defaults, tumour, benign), part(progress, 0.4, 0.6))


class Import:
    """A file that has been read, so that its classes can be shown before any is taken."""

    def __init__(
        self,
        result: AnyResult,
        path: str | os.PathLike[str],
        slide: Slide | None = None,
        progress: OnProgress = silent,
        reader: str | None = None,
    ) -> None:
        self.path = Path(path)
        suffix = self.path.suffix.lower()
        if suffix not in IMPORT_SUFFIXES:
            raise ExchangeError(f"{self.path.name} is not an annotation file: {', '.join(IMPORT_SUFFIXES)}.")
        self._reading = Reading(result, slide, reader)
        placement = _placement(self._reading, hamamatsu=suffix == ".ndpa")
        self._source = (MaskImage if suffix in MASK_SUFFIXES else OutlineFile)(self.path, placement, progress)
        self.defaults: dict[str, Mark] = self._source.defaults
        self.is_empty = self._source.is_empty

    def apply(self, marks: Mapping[str, Mark], progress: OnProgress = silent) -> str:
        if not any(marks.values()):
            if self.is_empty:
                return (
                    f"{self.path.name} marks no area, so nothing was imported. {self._source.remark}".strip()
                )
            raise ExchangeError(
                f"No class of {self.path.name} plainly means tumour or benign. It has {listed(marks)}. "
                "Name the ones to take with --tumour or --benign."
            )
        self._reading.result.note_import(self.path)
        stamps = self._without_known(self._source.stamps(marks, progress))
        self._reading.corrections.add("import", stamps, self.path.name)
        return self._account(marks)

    def _without_known(self, stamps: Iterator[Stamp]) -> Iterator[Stamp]:
        """A prediction never replaces a person's mark, nor pins down what the model already shows."""
        kinds = self._reading.plane(OUTLINED)
        for stamp in stamps:
            if (predicted := stamp.marks == Mark.MODEL_TUMOUR.value).any():
                present = kinds.read(stamp.extent, stamp.grid)
                if uniform_value(present) not in (0, Known.NOT_ANALYSED):
                    known = (present != 0) & (present != Known.NOT_ANALYSED.value)
                    stamp = stamp._replace(marks=stamp.marks * ~(predicted & known))
            yield stamp

    def _account(self, marks: Mapping[str, Mark]) -> str:
        groups: dict[str, list[str]] = {
            "As tumour": [],
            "As unreviewed predictions": [],
            "As benign": [],
            "Left out": [],
        }
        tumour, predicted, benign, left_out = groups.values()
        for label, mark in marks.items():
            if label in self._source.predicted:
                (predicted if mark == Mark.TUMOUR else left_out).append(label)
            else:
                {Mark.TUMOUR: tumour, Mark.BENIGN: benign}.get(mark, left_out).append(label)
        lines = [f"{words}: {listed(labels)}." for words, labels in groups.items() if labels]
        return "\n".join([f"Imported {self.path.name}.", *lines, self._source.remark]).strip()


class OutlineFile:
    def __init__(self, path: Path, placement: Placement, progress: OnProgress) -> None:
        self._name, self._shape = path.name, placement.shape
        outlines = read_outlines(path, placement)
        self._outlines = [outline for outline in outlines if not outline.geometry.is_empty]
        labels = dict.fromkeys(outline.label for outline in self._outlines)
        self.defaults = default_marks(labels, any(outline.is_class for outline in self._outlines))
        self.predicted = labels.keys() - {
            outline.label for outline in self._outlines if not outline.predicted
        }
        self.is_empty = not labels
        skipped = len(outlines) - len(self._outlines)
        self.remark = f"Points and lines enclose nothing: {skipped} skipped." if skipped else ""

    def stamps(self, marks: Mapping[str, Mark], progress: OnProgress) -> Iterator[Stamp]:
        def mark_of(outline: Outline) -> Mark:
            mark = marks[outline.label]
            return mark if not outline.predicted else Mark.MODEL_TUMOUR if mark == Mark.TUMOUR else Mark.NONE

        def raster(outlines: list[Outline]) -> Raster:
            return Raster(
                [outline.geometry for outline in outlines], [mark_of(outline) for outline in outlines]
            )

        # Later ones win: a person over a model, an outline over a larger one round it, and then tumour.
        ordered = sorted(
            self._outlines, key=lambda o: (not o.predicted, -o.geometry.area, mark_of(o) != Mark.BENIGN)
        )
        taken = [outline for outline in ordered if mark_of(outline)]
        if not taken:
            return
        refuse_off_slide(taken, self._shape, self._name)
        # What was left out may be tumour under another name, so a benign outline round it does not clear it.
        doubts = raster([item for item in ordered if not item.predicted and mark_of(item) != Mark.TUMOUR])
        drawn, extent = (
            raster(taken),
            Box.union(bounds(item.geometry) for item in taken).clip(Box.of(self._shape)),
        )
        for box in extent.tiles(_WINDOW_PX):
            progress((box.top - extent.top) / extent.shape[0])
            values = drawn.read(box)
            if values.max():
                if (benign := values == Mark.BENIGN.value).any():
                    np.copyto(values, doubts.read(box), where=benign)
                yield Stamp.over(box, 1, values)


def _placement(reading: Reading, hamamatsu: bool) -> Placement:
    if not hamamatsu:
        return Placement(reading.record.shape, reading.record.origin)
    with reading.slide() as slide:
        return Placement.of(slide)
