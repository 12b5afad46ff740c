"""Work out how many level-0 pixels a pixel of each stored level spans.

A level's size alone misleads when the writer has padded it to whole tiles, so the file's word comes first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from napari_hcrf.geometry import Pair, Shape

_MOST_STEP = 32
"""Between neighbouring levels. A wider one is a default, such as 72 dpi, and no statement."""


class Level(NamedTuple):
    number: int
    """Among the stored levels."""
    shape: Shape
    """Without padding."""
    factor: Pair | None
    """As the file states it; None where the level's size says the same, or the file nothing credible."""


def place_levels(
    shapes: Sequence[Shape], blocks: Sequence[Shape], stated: Sequence[Pair | None]
) -> list[Level]:
    """The levels that can be placed, finest first. The others are left out, to be computed from these."""
    full, placed = shapes[0], [Level(0, shapes[0], None)]
    for number, (shape, block, claim) in list(enumerate(zip(shapes, blocks, stated, strict=True)))[1:]:
        finer = max(full) / max(placed[-1].shape)
        factor = (
            credible_factor(full, shape, block, claim) if claim and max(claim) <= finer * _MOST_STEP else None
        )
        if factor is None:
            is_padded = not (shape[0] % block[0] or shape[1] % block[1]) and block != shape
            is_like = same_proportions(full, shape) or math.isclose(*level_factor(full, shape), rel_tol=0.01)
            if whole_factor(full, shape) or (is_like and not is_padded):
                placed.append(Level(number, shape, None))
        elif all(abs(a / f - b) < 1 for a, f, b in zip(full, factor, shape, strict=True)):
            placed.append(Level(number, shape, None))
        else:
            rows, columns = (min(math.ceil(a / f), b) for a, f, b in zip(full, factor, shape, strict=True))
            placed.append(Level(number, (rows, columns), factor))
    first_of_each = {level.shape: level for level in reversed(placed)}
    return sorted(first_of_each.values(), key=lambda level: level.shape, reverse=True)


def credible_factor(full: Shape, shape: Shape, block: Shape, claim: Pair | None) -> Pair | None:
    """A stated factor, if the level then spans the image, give or take padding.

    Many writers copy level 0's resolution to every level, which is not credible.
    """
    if claim is None or min(claim) < 1.1:
        return None
    if all(abs(a / f - b) < 1 for a, f, b in zip(full, claim, shape, strict=True)):
        return claim
    down, across = (float(round(f)) if math.isclose(f, round(f), rel_tol=0.005) else f for f in claim)
    fits = (
        -tile / f - 1 < side - whole / f < max(tile, whole / f / 2)
        for whole, side, tile, f in zip(full, shape, block, (down, across), strict=True)
    )
    return (down, across) if all(fits) else None


def ratios(spacings: Sequence[Pair | None]) -> list[Pair | None]:
    """Each level's stated pixel size over the first's."""
    first = spacings[0]
    if first is None or min(first) <= 0:
        return [None] * len(spacings)
    return [each and (each[0] / first[0], each[1] / first[1]) for each in spacings]


def level_factor(full: Shape, level: Shape) -> Pair:
    """From sizes alone: a whole factor if one fits, or else what makes the level span the image."""
    whole = whole_factor(full, level)
    return (whole, whole) if whole else (full[0] / level[0], full[1] / level[1])


def whole_factor(full: Shape, level: Shape) -> int | None:
    """Scanners shrink by a whole factor and round the size."""
    measured = max(full) / max(level)
    for whole in (2 ** round(math.log2(measured)), round(measured)):
        if whole and all(abs(a / whole - b) < 1 for a, b in zip(full, level, strict=True)):
            return whole
    return None


def same_proportions(full: Shape, small: Shape) -> bool:
    """To within the rounding of the smaller's sides."""
    return abs(small[0] * full[1] - small[1] * full[0]) <= full[0] + full[1]
