"""What a back end provides."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from napari_hcrf.geometry import Box, Pair, Shape


class Source:
    """A back end. `read` may be called from several threads at once.

    Its errors hold a clause, such as "it is cut short", that the opener makes into a sentence.
    """

    shapes: list[Shape]
    """Rows and columns of each level, finest first."""

    stated_factors: Mapping[int, Pair] = {}
    """By level, the level-0 pixels that one of its pixels spans, where its size alone would mislead."""

    further_pictures: Sequence[str] = ()
    """Names of what else the file holds that may show tissue, and is not read."""

    orientation: int = 1
    """The EXIF orientation that was applied to the stored pixels; 1 is none."""

    scenes: Sequence[Box] = ()
    """Where each scene lies in level 0, in the file's order, for a format that has scenes."""

    spacing_um: Pair | None = None
    """Height and width of a level-0 pixel, or None when the file states none that can be believed."""

    origin: Shape = (0, 0)
    """Where level 0 starts on the scanner's canvas, for formats that are cropped to what was scanned."""

    properties: Mapping[str, str] = {}
    """OpenSlide's properties, for the formats that it reads. They may name the patient."""

    icc_profile: bytes | None = None

    brightfield: bool = True
    """False when the file says that it holds grey levels or fluorescence, whatever the pixels look like."""

    files: Sequence[Path] = ()
    """The files that the pixels come from; for OME-Zarr, its description."""

    in_strips: bool = False
    """Whether a row of pixels is decoded from edge to edge, however little of it is asked for."""

    compressed: bool = True
    """False when pixels could change without moving the bytes after them."""

    def read(self, level: int, box: Box) -> np.ndarray:
        """uint8 RGB of a box inside the level. Raises UnreadableRegionError for damaged data."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of files and caches."""


class Wrapper(Source):
    """A source that changes one thing about another."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        for fact in Source.__annotations__:
            setattr(self, fact, getattr(inner, fact))

    def close(self) -> None:
        self.inner.close()
