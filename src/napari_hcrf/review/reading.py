"""A result as exports see it: what was found, what was corrected, and how much was analysed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import FLAW_WORDS, REASON_WORDS, RESEARCH_USE, Summary
from napari_hcrf.review.known import CorrectedMask
from napari_hcrf.review.measuring import Measurer, Measures
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.opinion import load_opinion
from napari_hcrf.store.result import SUFFIX, Result

AnyResult = Result | str | os.PathLike[str]
Coverage = Literal["complete", "region", "unfinished", "not-classified"]

_CAVEATS: dict[Coverage, str] = {
    "region": "Only part of this slide was analysed. Nothing is known about the rest.",
    "unfinished": "The analysis is unfinished. Nothing is known about the parts that it did not reach.",
    "not-classified": "This slide has not been classified. Nothing is known outside the corrections.",
}


class Reading:
    """`slide` is needed only when the result's own record does not lead to it."""

    def __init__(self, result: AnyResult, slide: Slide | None = None) -> None:
        self.result = Result(result.path if isinstance(result, Result) else result)
        self.record = self.result.record
        self.mask = CorrectedMask(self.result)
        self.run = self.mask.run
        self.opinion = load_opinion(self.result.path)
        self.requests = self.run.record.requests if self.run else ()
        self.summary: Summary | None = self.run.summary() if self.run else None
        self.bounds = Box.of(self.record.shape)
        self._slide = slide

    @property
    def status(self) -> Coverage:
        if self.summary:
            return "complete"
        if not self.requests:
            return "not-classified"
        return "region" if all(request.summary for request in self.requests) else "unfinished"

    @property
    def caveat(self) -> str:
        """Why the absence of tumour in an export may mean nothing; empty when there is no such reason."""
        if self.summary is None:
            return _CAVEATS[self.status]
        if self.summary.verdict == "not-assessable":
            return f"This slide is not assessable. {REASON_WORDS[self.summary.reason]}"
        caveats = [REASON_WORDS["unreadable"]] if self.summary.unreadable_area_mm2 else []
        caveats += [
            f"Some tissue is {FLAW_WORDS[part.flaw]}, and was not judged." for part in self.summary.unjudged
        ]
        return " ".join(caveats)

    @property
    def has_tumour_area(self) -> bool:
        """False for a slide that is not assessable, unless a person has marked it."""
        return self.summary is None or self.summary.verdict != "not-assessable" or self.is_marked(self.bounds)

    @property
    def notice(self) -> str:
        """What every export says of itself."""
        return f"{self.caveat} {RESEARCH_USE}".strip()

    def analysed(self, tile: Box) -> np.ndarray:
        """Which pixels of a stored tile were both asked for and finished."""
        assert self.run is not None
        layout = self.run.layout
        analysed = np.zeros(tile.shape, bool)
        for request in self.requests if layout.scales and not self.run.is_other_stain else ():
            # A request that ended has also cleared the glass, where no tile runs.
            if request.summary or self._finished_cells[tile.scale(1 / layout.cell_px).slices].all():
                analysed |= request.region.mask(tile, layout.step) if request.region else True
        return analysed

    def measure(self) -> Measures | None:
        """The attention's regions and the corrected areas, as the viewer lists them."""
        if self.run is None:
            return None
        return Measurer(Predictions(self.run), self.mask.corrections).measure(self.mask.threshold)

    def is_marked(self, box: Box) -> bool:
        """Whether a correction may touch this level-0 box."""
        top, left, bottom, right = self._marked_boxes
        return bool(((top < box.bottom) & (left < box.right) & (bottom > box.top) & (right > box.left)).any())

    @contextmanager
    def slide(self) -> Iterator[Slide]:
        if self._slide is not None:
            yield self._checked(self._slide)
            return
        if self.record.path is None:
            raise SlideError(f"{self.record.name} is not a file. Export from napari, or give the slide.")
        if not Path(self.record.path).exists():
            raise SlideError(
                f"The slide is no longer at {self.record.path}. Give its new place with --slide."
            )
        with open_slide(self.record.path) as slide:
            yield self._checked(slide)

    def _checked(self, slide: Slide) -> Slide:
        if slide.fingerprint != self.record.fingerprint:
            raise SlideError(f"{slide.name} is not the image that {self.result.path.name} was made from.")
        return slide

    @cached_property
    def _finished_cells(self) -> np.ndarray:
        assert self.run is not None
        return np.isfinite(self.run.cells().looks[0])

    @cached_property
    def _marked_boxes(self) -> np.ndarray:
        return self.mask.corrections.index()[:, 1:].T.copy()


def find_results(paths: Iterable[Path]) -> list[Path]:
    """Each path itself, or the results in it when it is a store."""
    found = [result for path in paths for result in sorted(path.glob(f"*{SUFFIX}")) or [path]]
    return list(dict.fromkeys(found))
