"""An anti-aliasing bicubic filter whose result at a pixel is the same, to the bit, in any box.

Weights come from absolute coordinates and are whole multiples of a power of two, so float32 sums are
exact in whatever order the matrix product takes them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

# Output pixels per matrix product. Few, so that the band of weights holds few zeros.
BAND = 8
# Output rows filtered at a time, so that the floats stay in the processor's cache.
SLAB = 64
UNIT = 1 << 14


class Band(NamedTuple):
    """Output pixels `out` are `weights` times the level's pixels from `first` to `last`."""

    out: slice
    first: int
    last: int
    weights: np.ndarray


@lru_cache(maxsize=128)
def bands(start: int, stop: int, ratio: float, size: int) -> list[Band]:
    """The filter for output pixels `start` to `stop`, each `ratio` wide on an axis of `size` pixels."""
    width = max(ratio, 1)
    centres = (np.arange(start, stop)[:, None] + 0.5) * ratio - 0.5
    taps = np.floor(centres - 2 * width).astype(np.int64) + np.arange(1, int(np.ceil(4 * width)) + 1)
    x = np.abs(taps - centres) / width
    kernel = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
    # Rounding the running sum makes each row add up to exactly one.
    running = np.cumsum(kernel, axis=1)
    weights = np.diff(np.rint(running / running[:, -1:] * UNIT), axis=1, prepend=0) / UNIT
    taps = taps.clip(0, size - 1)
    rows = np.arange(stop - start)
    firsts = taps[::BAND, 0]
    columns = taps - firsts[rows // BAND, None]
    dense = np.zeros((len(rows), columns.max() + 1), np.float32)
    np.add.at(dense, (rows[:, None], columns), weights.astype(np.float32))
    result = []
    for top, first in zip(range(0, len(rows), BAND), firsts.tolist(), strict=True):
        out = slice(top, min(top + BAND, len(rows)))
        last = int(taps[out.stop - 1, -1]) + 1
        result.append(Band(out, first, last, dense[out, : last - first]))
    return result


def resample(pixels: np.ndarray, down: list[Band], across: list[Band]) -> np.ndarray:
    """Filter uint8 RGB that starts at the first pixel that `down` and `across` need."""
    from PIL import Image

    tall = _filter_rows(pixels, down)
    turned = np.asarray(Image.fromarray(tall).transpose(Image.Transpose.TRANSPOSE))
    return np.array(Image.fromarray(_filter_rows(turned, across)).transpose(Image.Transpose.TRANSPOSE))


def _filter_rows(pixels: np.ndarray, filters: list[Band]) -> np.ndarray:
    rows = pixels.reshape(len(pixels), -1)
    origin = filters[0].first
    result = np.empty((filters[-1].out.stop, rows.shape[1]), np.uint8)
    for out, first, last, weights in filters:
        sums = weights @ rows[first - origin : last - origin].astype(np.float32)
        sums += 0.5
        result[out] = sums.clip(0, 255, out=sums)
    return result.reshape(len(result), -1, 3)
