"""Take outlines or a mask into a reader's corrections, as one action that can be previewed and undone."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing.classes import (
    CHOICES,
    Marks,
    UnknownClassError,
    chosen_marks,
    listed,
    unanswered,
)
from napari_hcrf.exchange.importing.mask_image import MASK_SUFFIXES, OVERVIEW, MaskImage
from napari_hcrf.exchange.importing.outline import Placement
from napari_hcrf.exchange.importing.outline_file import OutlineFile
from napari_hcrf.exchange.importing.outlines import OUTLINE_SUFFIXES
from napari_hcrf.exchange.palette import OUTLINED
from napari_hcrf.geometry import Box, uniform_value
from napari_hcrf.progress import OnProgress, part, silent
from napari_hcrf.review.known import Known
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.stamps import Mark, Stamp

IMPORT_SUFFIXES = OUTLINE_SUFFIXES + MASK_SUFFIXES

_ACTION = "import"
_HEADINGS = {
    Mark.TUMOUR: "As tumour",
    Mark.MODEL_TUMOUR: "As unreviewed predictions",
    Mark.BENIGN: "As benign",
    Mark.DYSPLASIA: "As dysplasia",
    Mark.UNSURE: "As unsure",
    Mark.NONE: "Left out",
    None: "To be asked about",
}


def import_annotation(
    result: AnyResult,
    annotation: str | os.PathLike[str],
    *,
    tumour: Collection[str] = (),
    benign: Collection[str] = (),
    dysplasia: Collection[str] = (),
    unsure: Collection[str] = (),
    skip: Collection[str] = (),
    preview: bool = False,
    scene: int | None = None,
    reader: str | None = None,
    slide: Slide | None = None,
    progress: OnProgress = silent,
) -> str:
    """Import the classes that are named, or else all but `skip` by their known names, and say what was taken.

    Raises `UnknownClassError` if that leaves a class in doubt. A `preview` stores nothing. `scene` is the one
    that JSON outlines were drawn on, for a slide with several.
    """
    pending = Import(result, annotation, slide, part(progress, 0, 0.4), reader, scene)
    marks = pending.choose(tumour=tumour, benign=benign, dysplasia=dysplasia, unsure=unsure, skip=skip)
    return (pending.preview if preview else pending.apply)(marks, part(progress, 0.4, 0.6))


def undo_import(
    result: AnyResult, annotation: str | os.PathLike[str] | None = None, *, reader: str | None = None
) -> str:
    """Take back the reader's latest import, or their latest of a file of that name. Later work stays."""
    corrections = Reading(result, reader=reader).corrections
    name = None if annotation is None else Path(annotation).name.encode(errors="replace").decode()
    action = corrections.withdraw(_ACTION, name)
    if action is None:
        raise ExchangeError(f"{corrections.reader!r} has no import {f'of {name} ' if name else ''}to undo.")
    return f"Took back the import of {action.detail or 'a file'}."


class Import:
    """A file that has been read, so that its classes can be shown before any is taken."""

    def __init__(
        self,
        result: AnyResult,
        path: str | os.PathLike[str],
        slide: Slide | None = None,
        progress: OnProgress = silent,
        reader: str | None = None,
        scene: int | None = None,
    ) -> None:
        self.path = Path(path)
        suffix = self.path.suffix.lower()
        if suffix not in IMPORT_SUFFIXES:
            raise ExchangeError(f"{self.path.name} is not an annotation file: {', '.join(IMPORT_SUFFIXES)}.")
        self._reading = Reading(result, slide, reader)
        placement = _placement(self._reading, hamamatsu=suffix == ".ndpa")._replace(scene=scene)
        self._source: MaskImage | OutlineFile
        if suffix in MASK_SUFFIXES:
            self._source = MaskImage(self.path, placement, progress, self._glass)
        else:
            self._source = OutlineFile(self.path, placement)
        self.defaults: Marks = self._source.defaults
        self.remark = self._source.remark
        self.is_empty = self._source.is_empty

    def choose(self, **named: Collection[str]) -> dict[str, Mark | None]:
        """The marks, given the classes that are named for each of `CHOICES`."""
        return chosen_marks(self.defaults, {CHOICES[word]: names for word, names in named.items()})

    def apply(self, marks: Marks, progress: OnProgress = silent) -> str:
        """Store the import and say what was taken. One that is refused changes nothing."""
        if unknown := unanswered(marks):
            error = UnknownClassError(self._question(marks))
            error.classes = tuple(unknown)
            raise error
        if not any(marks.values()):
            return f"{self.path.name} has no area to take, so nothing was imported. {self.remark}".strip()
        is_stored = self._reading.corrections.add(_ACTION, self._stamps(marks, progress), self.path.name)
        self._reading.result.note_import(self.path)
        opening = f"Imported {self.path.name}." if is_stored else f"{self.path.name} adds nothing new."
        return "\n".join([opening, *self._account(marks, {}), self.remark]).strip()

    def preview(self, marks: Marks, progress: OnProgress = silent) -> str:
        """Say what `apply` would take, with its area, and what it would ask."""
        pixels = np.zeros(len(Mark))
        for stamp in self._stamps(marks, progress):
            pixels += np.bincount(stamp.marks.ravel(), minlength=len(Mark)) * math.prod(stamp.grid)
        spacing_um = self._reading.record.spacing_um
        areas = {
            mark: f"{area * math.prod(spacing_um) / 1e6:.3g} mm²" if spacing_um else f"{area:,.0f} px"
            for mark, area in zip(Mark, pixels, strict=True)
            if mark
        }
        opening = f"A preview of {self.path.name}. Nothing was changed."
        return "\n".join([opening, *self._account(marks, areas), self.remark]).strip()

    def _question(self, marks: Marks) -> str:
        known = [label for label, mark in marks.items() if mark]
        sentences = [
            f"Nothing was imported, as {self.path.name} leaves in doubt what these mean: "
            f"{listed(unanswered(marks))}.",
            self.remark,
            "Name the classes to take with --tumour, --benign, --dysplasia or --unsure.",
            f"Only those are then taken, so name {listed(known)} too; or leave out the rest with --skip."
            if known
            else "",
        ]
        return " ".join(filter(None, sentences))

    def _stamps(self, marks: Marks, progress: OnProgress) -> Iterator[Stamp]:
        """A prediction never replaces a person's mark, nor pins down what the model already shows."""
        kinds = self._reading.plane(OUTLINED)
        for stamp in self._source.stamps(marks, progress):
            if (predicted := stamp.marks == Mark.MODEL_TUMOUR.value).any():
                present = kinds.read(stamp.extent, stamp.grid)
                if uniform_value(present) not in (0, Known.NOT_ANALYSED):
                    known = (present != 0) & (present != Known.NOT_ANALYSED.value)
                    stamp = stamp._replace(marks=stamp.marks * ~(predicted & known))
            yield stamp

    def _account(self, marks: Marks, areas: dict[Mark, str]) -> Iterator[str]:
        groups = defaultdict(list)
        for label, mark in marks.items():
            if mark and label in self._source.predicted:
                mark = Mark.MODEL_TUMOUR if mark == Mark.TUMOUR else Mark.NONE
            groups[mark].append(label)
        for mark, heading in _HEADINGS.items():
            if mark in groups:
                area = f" ({areas[mark]})" if mark in areas else ""
                yield f"{heading}: {listed(groups[mark])}{area}."

    def _glass(self) -> np.ndarray:
        rows, columns = np.divide(self._reading.record.shape, OVERVIEW).tolist()
        return self._reading.known(Box.of(OVERVIEW), (rows, columns)) == Known.GLASS.value


def _placement(reading: Reading, hamamatsu: bool) -> Placement:
    if not hamamatsu:
        return Placement(reading.record.shape, reading.record.origin, None, None, *reading.stored_layout())
    with reading.slide() as slide:
        return Placement.of(slide)
