"""Find the tissue on a slide, from an overview of about 15 µm/px."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.stain import WHITE, density, has_stain_hue
from napari_hcrf.slides.tissue.flaws import hidden_tissue, local_range

SURVEY_MPP = 14.72
MAX_AREA_MM2 = 12_000
"""Three times a 75 × 50 mm slide."""

_BLOCK_PX = 256
_FAINTEST = 0.03
_GAP_UM = 90
_HOLE_MM2 = 0.2
_SPECK_MM2 = 0.002


@dataclass(frozen=True)
class Survey:
    tissue: np.ndarray
    """With the lumens, fat and mucin that it encloses."""
    hidden: np.ndarray
    """A `Flaw` where there may be tissue that cannot be made out."""
    unreadable: np.ndarray
    glass: tuple[float, ...]
    """RGB of the background."""
    foreign_share: float
    """Share of the overview that is neither glass nor tissue."""


def survey(slide: Slide, mpp: float) -> Survey:
    step = slide.step_at(mpp)
    shape = slide.shape_at(step)
    area_mm2 = shape[0] * shape[1] * mpp**2 / 1e6
    if area_mm2 > MAX_AREA_MM2:
        raise SlideError(
            f"{slide.name} would cover {area_mm2:,.0f} mm², and the limit is {MAX_AREA_MM2:,}. "
            "Check its pixel size."
        )
    pixels, unreadable = _overview(slide, step)
    glass = _glass_colour(pixels)
    stained, flat, dark = (np.zeros(shape, bool) for _ in range(3))
    for block in Box.of(shape).tiles(4 * _BLOCK_PX):
        around = block.grow(1).clip(Box.of(shape))
        found = _sort_pixels(density(pixels[around.slices], glass))
        for whole, part in zip((stained, flat, dark), found, strict=True):
            whole[block.slices] = part[block.within(around).slices]
    # Ink is flat over a width that no tissue is. Its edges are not flat, so they are taken with it.
    ink_like = ndimage.maximum_filter(ndimage.minimum_filter(flat, 3), 13)
    tissue = _tidy(stained, ink_like, mpp) & ~unreadable
    hidden = hidden_tissue(slide, pixels, mpp, glass, tissue)
    return Survey(tissue, hidden, unreadable, glass, float((dark & ~tissue).mean()))


def _overview(slide: Slide, step: Pair) -> tuple[np.ndarray, np.ndarray]:
    shape = slide.shape_at(step)
    pixels, unreadable = np.empty((*shape, 3), np.uint8), np.empty(shape, bool)
    for block in Box.of(shape).tiles(_BLOCK_PX):
        pixels[block.slices], unreadable[block.slices] = read_what_remains(slide, block, step, 16)
    return pixels, unreadable


def _glass_colour(pixels: np.ndarray) -> tuple[float, ...]:
    """The usual colour of what is bright, smooth and nearly grey; white when there is little of that."""
    stride = max(1, round((pixels.size / 3e6) ** 0.5))
    pixels = pixels[::stride, ::stride]
    red, green, blue = pixels.transpose(2, 0, 1).astype(np.int16)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    is_glass = (darkest > 150) & (brightest - darkest < 40) & (local_range(green, 5) <= 3)
    # Pink is pale tissue, and pure white is what scanners leave where they did not scan.
    is_glass &= (np.minimum(red, blue) - green < 10) & (darkest < 254)
    if is_glass.mean() < 0.01:
        return WHITE
    return tuple(np.median(pixels[is_glass], axis=0).tolist())


def _sort_pixels(densities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which are stained, which are dense and flat, and which are plainly not glass."""
    green = densities[1]
    flat = (green > 0.3) & (local_range(green, 3) < 0.06 * green)
    return has_stain_hue(densities) & (green > _FAINTEST), flat, densities.max(axis=0) > 0.15


def _tidy(stained: np.ndarray, ink_like: np.ndarray, mpp: float) -> np.ndarray:
    """Drop red and violet pen and specks, bridge gaps, and take in enclosed spaces."""
    pixel_mm2 = mpp**2 / 1e6
    gap = round(_GAP_UM / mpp) // 2 * 2 + 1
    pieces, count = ndimage.label(ndimage.minimum_filter(ndimage.maximum_filter(stained, gap), gap))
    sizes = np.bincount(pieces[stained], minlength=count + 1)
    inked = np.bincount(pieces[stained & ink_like], minlength=count + 1)
    tissue = ((sizes * pixel_mm2 >= _SPECK_MM2) & (inked < 0.6 * sizes))[pieces]
    if not tissue.any():
        return tissue
    spaces, _ = ndimage.label(~tissue)
    is_hole = np.bincount(spaces.ravel()) * pixel_mm2 <= _HOLE_MM2
    is_hole[np.concatenate([spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]])] = False
    return tissue | is_hole[spaces]
