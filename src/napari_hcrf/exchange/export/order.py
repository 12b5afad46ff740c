"""What a format's writer is asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.destination import new_file
from napari_hcrf.exchange.formats import DEFAULT_PAGE, Page, Style
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress
from napari_hcrf.review.reading import Reading


@dataclass(frozen=True)
class Order:
    readings: Sequence[Reading]
    """One, unless the format gathers several."""
    out: Path
    progress: OnProgress
    box: Box | None = None
    style: Style = "heat-map"
    scene: int | None = None
    page: Page = DEFAULT_PAGE
    foci: Sequence[int] = ()
    """The numbers of those to show, of the first reading."""
    cases: Sequence[dict[str, Any]] = ()
    """For a format that gathers: each reading's case, as `case_columns` gives it."""

    @property
    def reading(self) -> Reading:
        return self.readings[0]

    def shown_box(self) -> Box:
        box = self.reading.bounds if self.box is None else Box(*self.box).clip(self.reading.bounds)
        if not box.area:
            raise SettingsError("The region to export lies off the slide.")
        return box

    def by_case(self) -> list[tuple[dict[str, Any], list[Reading]]]:
        """Two cases may share a name, so they are told apart by identity."""
        found: dict[int, tuple[dict[str, Any], list[Reading]]] = {}
        for case, reading in zip(self.cases, self.readings, strict=True):
            found.setdefault(id(case), (case, []))[1].append(reading)
        return [(case, sorted(some, key=lambda each: each.record.name)) for case, some in found.values()]

    @contextmanager
    def text_file(self) -> Iterator[TextIO]:
        """`out`, which appears once it is whole."""
        with new_file(self.out) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
            yield file
