"""What the back ends that decode a file block by block have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from PIL import Image

from napari_hcrf.errors import HcrfError, UnreadableRegionError
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.slides.backends.blocks import Blocks, assemble
from napari_hcrf.slides.limits import check_shape
from napari_hcrf.slides.placing import place_levels
from napari_hcrf.slides.source import Source

_RIM_PX = 4


class StoredSource(Source):
    def __init__(
        self,
        shapes: Sequence[Shape],
        blocks: Sequence[Shape],
        stated: Sequence[Pair | None] | None = None,
        tiles: Sequence[Shape] = (),
    ) -> None:
        """For each stored level: its size, the block that is decoded at once, and its stated factor.

        `tiles` are the file's own, if they are not the blocks.
        """
        check_shape(shapes[0])
        placed = place_levels(shapes, tiles or blocks, stated or [None] * len(shapes))
        self.stored_levels = [level.number for level in placed]
        """For each level, its number in the file."""
        self.shapes = shapes = [level.shape for level in placed]
        self.stated_factors = {number: level.factor for number, level in enumerate(placed) if level.factor}
        blocks = [blocks[number] for number in self.stored_levels]
        self.in_strips = blocks[-1][1] >= shapes[-1][1]
        self.levels = [
            Blocks(shape, block, partial(self._block, level))
            for level, (shape, block) in enumerate(zip(shapes, blocks, strict=True))
        ]

    def decode(self, level: int, block: Box) -> np.ndarray | None:
        """RGB of one block, or None where the file holds none. Any exception means damage.

        `level` is the number in the file. Of a block that is only partly there, the rest is white,
        and 0 in a fourth channel.
        """
        raise NotImplementedError

    def read(self, level: int, box: Box) -> np.ndarray:
        return self.levels[level].read(box)

    def close(self) -> None:
        for level in self.levels:
            level.clear()

    def _block(self, level: int, block: Box) -> np.ndarray:
        with decoding():
            pixels = self.decode(self.stored_levels[level], block)
            if pixels is None or pixels.shape[2] == 4:
                absent = np.ones((1, 1), bool) if pixels is None else pixels[..., 3] == 0
                if self._stained_in_another_level(level, block, absent):
                    raise UnreadableRegionError("a tile is missing where the other levels show tissue")
        return _rgb(pixels, block)

    def _stained_in_another_level(self, level: int, block: Box, absent: np.ndarray) -> bool:
        """Scanners leave out the tiles that they did not scan; a lost tile looks the same but for this."""
        from scipy import ndimage  # slow to load, and most slides lack nothing

        if len(self.shapes) == 1:
            return False
        other = level + 1 if level + 1 < len(self.shapes) else level - 1
        box = block.scale(self.shapes[other][0] / self.shapes[level][0]).clip(Box.of(self.shapes[other]))
        if not box.area:
            return False
        gap = Image.fromarray(absent).resize(box.shape[::-1], Image.Resampling.NEAREST)
        # Without its rim, into which the neighbouring tiles bleed.
        inner = ndimage.minimum_filter(np.asarray(gap), 2 * _RIM_PX + 1, mode="constant")[::2, ::2]
        if not inner.any():
            return False

        def stored(part: Box) -> np.ndarray:
            return _rgb(self.decode(self.stored_levels[other], part), part)

        # Only coarser levels go through the cache, so that no two levels wait for each other.
        witness = self.levels[other]
        pixels = assemble(box, witness.under(box), witness.get if other > level else stored)
        return bool((np.ptp(pixels[::2, ::2][inner], axis=1) > 30).mean() > 0.05)


@contextmanager
def decoding() -> Iterator[None]:
    """Each codec has exceptions of its own."""
    try:
        yield
    except (HcrfError, MemoryError):
        raise
    except Exception as error:
        raise UnreadableRegionError(f"some of its pixels cannot be decoded ({error})") from error


def _rgb(decoded: np.ndarray | None, box: Box) -> np.ndarray:
    return np.broadcast_to(np.uint8(255), (*box.shape, 3)) if decoded is None else decoded[..., :3]
