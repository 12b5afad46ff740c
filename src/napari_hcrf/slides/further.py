"""Tell a further picture in a file from a label, a thumbnail or a level, and name it."""

import re
from contextlib import suppress

import numpy as np
from PIL import Image

from napari_hcrf.errors import UnreadableRegionError
from napari_hcrf.geometry import Box, Pair, Shape, block_sums
from napari_hcrf.slides.colour import spread
from napari_hcrf.slides.limits import SMALL_PIXELS
from napari_hcrf.slides.source import Source
from napari_hcrf.slides.stain import density, has_stain_hue

ASSOCIATED_WORDS = "label|macro|thumbnail|overview|preview|mask"
_ASSOCIATED = re.compile(rf"(?<![a-z])(slide)?({ASSOCIATED_WORDS})(s|image)?(?![a-z])", re.IGNORECASE)
_SAMPLE_PX, _SAMPLES, _POOL = 32, 8, 4


def is_associated(name: str | None) -> bool:
    """Whether a picture's name says that it is no scan, as "macro image" does."""
    return bool(_ASSOCIATED.search(name or ""))


def sized(name: str, shape: Shape) -> str:
    return f"{name} ({shape[1]:,} × {shape[0]:,} px)"


def others_of(count: int, what: str) -> tuple[str, ...]:
    """The name for all but one of `count` planes, such as "2 other focal planes"."""
    return (f"{count - 1} other {what}{'s' * (count > 2)}",) if count > 1 else ()


def lacks_stain(picture: Source) -> bool:
    """Whether a small picture has none of the colours of H&E, as a photograph of a barcode has not."""
    whole = Box.of(picture.shapes[0])
    if whole.area > SMALL_PIXELS:
        return False
    densities = density(picture.read(0, whole))
    return bool((has_stain_hue(densities) & (np.ptp(densities, axis=0) > 0.05)).mean() < 0.001)


def shows_the_same(small: Source, large: Source, factor: Pair) -> bool:
    """Whether `small` is `large` shrunk by `factor`, judged where it is darkest."""
    area = Box.of(large.shapes[0]).scale((1 / factor[0], 1 / factor[1])).clip(Box.of(small.shapes[0]))
    pairs = []
    for box in _telling_boxes(small, area):
        try:
            own, other = small.read(0, box), large.read(0, box.scale(factor).clip(Box.of(large.shapes[0])))
        except UnreadableRegionError:
            continue
        size = max(box.shape[1] // _POOL, 1), max(box.shape[0] // _POOL, 1)
        shrunk = [Image.fromarray(each[..., 1]).resize(size, Image.Resampling.BOX) for each in (own, other)]
        pairs.append(np.array(shrunk, float).reshape(2, -1))
    if not pairs:
        return False
    own, other = np.hstack([pair - pair.mean(1, keepdims=True) for pair in pairs])
    is_blank = np.abs(np.diff(np.hstack(pairs), axis=0)).mean() < 3
    return bool(is_blank or own @ other > 0.6 * np.sqrt((own @ own) * (other @ other)))


def _telling_boxes(picture: Source, area: Box) -> list[Box]:
    darkness = None
    if area.area <= SMALL_PIXELS:
        with suppress(UnreadableRegionError):
            darkness = block_sums(255 - picture.read(0, area)[..., 1], _SAMPLE_PX)
    if darkness is None:
        return list(spread(area.shape, _SAMPLE_PX, 6))
    darkest = np.unravel_index(np.argsort(-darkness, axis=None, kind="stable")[:_SAMPLES], darkness.shape)
    return [
        Box(row, column, row + 1, column + 1).scale(_SAMPLE_PX).clip(area)
        for row, column in np.transpose(darkest).tolist()
    ]
