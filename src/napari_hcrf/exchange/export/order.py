"""What a format's writer is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from napari_hcrf.exchange.destination import new_file
from napari_hcrf.exchange.formats import Style
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress
from napari_hcrf.review.reading import Reading


@dataclass(frozen=True)
class Order:
    reading: Reading
    out: Path
    progress: OnProgress
    box: Box | None
    style: Style
    scene: int | None

    @contextmanager
    def text_file(self) -> Iterator[TextIO]:
        """`out`, which appears once it is whole."""
        with new_file(self.out) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
            yield file
