"""Add the coarse levels that an image lacks, computed when asked for."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from napari_hcrf.errors import UnreadableRegionError
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.backends.blocks import Blocks
from napari_hcrf.slides.source import Source, Wrapper

FACTOR = 4
BLOCK = 256
STRIP = 16
COARSEST_SIDE = 256


class Completed(Wrapper):
    """`inner` with no wide gap between levels, down to a thumbnail."""

    def __init__(self, inner: Source) -> None:
        super().__init__(inner)
        self.shapes, factors = [], {}
        self._added: list[_Reduced] = []
        self._readers: list[Callable[[Box], np.ndarray]] = []
        for level, shape in enumerate(inner.shapes):
            self.shapes.append(shape)
            self._readers.append(partial(inner.read, level))
            if factor := inner.stated_factors.get(level):
                factors[len(self.shapes) - 1] = factor
            last = level + 1 == len(inner.shapes)
            enough = COARSEST_SIDE if last else max(inner.shapes[level + 1]) * FACTOR * 1.9
            while max(self.shapes[-1]) > enough:
                reduced = _Reduced(self._readers[-1], self.shapes[-1], inner.in_strips)
                self._added.append(reduced)
                self.shapes.append(reduced.shape)
                self._readers.append(reduced.read)
                if factor:
                    factor = factors[len(self.shapes) - 1] = factor[0] * FACTOR, factor[1] * FACTOR
        self.stated_factors = factors

    def read(self, level: int, box: Box) -> np.ndarray:
        return self._readers[level](box)

    def close(self) -> None:
        for reduced in self._added:
            reduced.blocks.clear()
        super().close()

    def __reduce__(self) -> tuple[type, tuple[Source]]:
        return Completed, (self.inner,)


class _Reduced:
    def __init__(self, read_finer: Callable[[Box], np.ndarray], finer: Shape, in_strips: bool) -> None:
        self._read_finer, self._finer = read_finer, Box.of(finer)
        self.shape = math.ceil(finer[0] / FACTOR), math.ceil(finer[1] / FACTOR)
        self.blocks = Blocks(
            self.shape, (STRIP, self.shape[1]) if in_strips else (BLOCK, BLOCK), self._reduce
        )

    def read(self, box: Box) -> np.ndarray:
        pixels = np.empty((*box.shape, 3), np.uint8)
        for block in self.blocks.under(box):
            part = block.clip(box)
            try:
                found = self.blocks.get(block)[part.within(block).slices]
            except UnreadableRegionError:
                if part == block:
                    raise
                # The damage may lie in the rest of the block.
                found = self._reduce(part)
            pixels[part.within(box).slices] = found
        return pixels

    def _reduce(self, box: Box) -> np.ndarray:
        return np.asarray(
            Image.fromarray(self._read_finer(box.scale(FACTOR).clip(self._finer))).reduce(FACTOR)
        )
