"""Cut pieces of real cancer and of real benign tissue, and lay them on one made-up slide."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from scipy import ndimage

from napari_hcrf.geometry import Box
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue.finding import SURVEY_MPP, survey
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.data.truth import Label, Truth

MPP = 1.0
"""Of every piece, so that sides are in µm too."""
GLASS = 243

_MOST_FROM_A_SLIDE = 24
_MOST_FROM_A_SOURCE = 160
_GAP_PX = 200


def cancer_pieces(items: Sequence[Item], side: int, least_share: float) -> list[tuple[str, np.ndarray]]:
    """Squares of which at least this share is marked as tumour, each with its source. The sources take turns.

    A field gives its best square, or all of itself if it is smaller.
    """
    by_source: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for item in items:
        if item.mask and item.label == "abnormal" and len(by_source[item.source]) < _MOST_FROM_A_SOURCE:
            with item.open() as slide, closing(Truth(item, slide)) as truth:
                step = slide.step_at(SURVEY_MPP)
                tumour = truth.labels(Box.of(slide.shape_at(step)), step) == Label.TUMOUR
                squares = _best_squares(
                    slide, tumour, side, least_share, _MOST_FROM_A_SLIDE if item.is_slide else 1
                )
                by_source[item.source] += [(item.source, square) for square in squares]
    turns = itertools.zip_longest(*by_source.values())
    return [piece for turn in turns for piece in turn if piece is not None]


def benign_piece(item: Item, side: int) -> np.ndarray:
    """The square of a benign image that holds the most tissue."""
    with item.open() as slide:
        return _best_squares(slide, survey(slide, SURVEY_MPP).tissue, side, 0, 1)[0]


def _best_squares(
    slide: Slide, mask: np.ndarray, side: int, least_share: float, most: int
) -> list[np.ndarray]:
    """`mask` is at the survey's resolution. The squares do not overlap."""
    step, width = slide.step_at(MPP), round(side * MPP / SURVEY_MPP)
    whole, shares = Box.of(slide.shape_at(step)), ndimage.uniform_filter(mask.astype(np.float32), width)
    squares: list[np.ndarray] = []
    while len(squares) < most and shares.max() >= least_share:
        centre = np.array(np.unravel_index(shares.argmax(), shares.shape))
        corner = ((centre + 0.5) * SURVEY_MPP / MPP - side / 2).clip(
            0, np.subtract(whole.shape, side).clip(0)
        )
        squares.append(slide.read(Box.of((side, side)).shift(*corner.astype(int).tolist()).clip(whole), step))
        shares[Box.of((1, 1)).shift(*centre.tolist()).grow(width).clip(Box.of(shares.shape)).slices] = -1
    return squares


def beside(host: np.ndarray, piece: np.ndarray) -> np.ndarray:
    """The piece to the right of the host, with glass between them and round it."""
    shape = max(len(host), len(piece) + 2 * _GAP_PX), host.shape[1] + piece.shape[1] + 2 * _GAP_PX
    pixels = np.full((*shape, 3), GLASS, np.uint8)
    pixels[Box.of(host.shape).slices] = host
    pixels[Box.of(piece.shape).shift(_GAP_PX, host.shape[1] + _GAP_PX).slices] = piece
    return pixels


def disc_on(ground: np.ndarray, piece: np.ndarray, diameter: int, shift: tuple[int, int]) -> np.ndarray:
    """A copy of `ground` with a disc of the piece, or all of a smaller piece, `shift` from its centre."""
    offsets = np.indices(piece.shape[:2]) - (np.array(piece.shape[:2])[:, None, None] - 1) / 2
    disc = (np.hypot(*offsets) <= diameter / 2) | (max(piece.shape[:2]) < diameter)
    corner = (np.subtract(ground.shape[:2], piece.shape[:2]) // 2 + shift).tolist()
    pixels = ground.copy()
    pixels[Box.of(piece.shape).shift(*corner).slices][disc] = piece[disc]
    return pixels
