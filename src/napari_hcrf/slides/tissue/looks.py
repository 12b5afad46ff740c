"""Measure the colour, focus, contrast and compression of each cell, from a sample at its centre."""

from typing import NamedTuple

import numpy as np

from napari_hcrf.geometry import Pair
from napari_hcrf.slides.stain import density, has_stain_hue

_SAMPLE_PX = 64
_SAMPLE_MPP = 1.5
_LOW_POWER_MPP = 3.68
HIGH_POWER_MPP = 1.84
_STAINED = 0.15
_JPEG_BLOCK_PX = 8
_LEAST_BLOCK_PX = 4
"""Narrower blocks, in the sample's pixels, are smaller than a nucleus and do no harm."""


class Looks(NamedTuple):
    """A plane for each measure, with a value for each cell. Densities are natural logarithms."""

    red: np.ndarray
    green: np.ndarray
    blue: np.ndarray
    """Mean densities."""
    foreign: np.ndarray
    """The share of pixels whose hue H&E cannot give."""
    finest: np.ndarray
    middle: np.ndarray
    coarsest: np.ndarray
    """The variance of the green density between 1 and 2, between 4 and 8, and beyond 8 sample pixels."""
    inner_green: np.ndarray
    inner_finest: np.ndarray
    inner_middle: np.ndarray
    """Medians of the same over the blocks that hold most stain, which a fragment's cut edge cannot sway."""
    peak: np.ndarray
    """The highest green density, which is that of the nuclei where there are any."""
    cyan: np.ndarray
    """The share of pixels that absorb red far more than green."""
    pinkest_red: np.ndarray
    pinkest_blue: np.ndarray
    """Red and blue over green density in the pinkest pixels, which in H&E hold eosin."""
    bluest_red: np.ndarray
    """Red over green density in the bluest pixels, which in H&E hold haematoxylin."""
    blocks: np.ndarray
    """How much of the green's change from pixel to pixel repeats at the width of a JPEG block."""


def measure(
    pixels: np.ndarray, cell_px: int, mpp: float, stored_mpp: Pair, glass: tuple[float, ...]
) -> Looks:
    """`pixels` is uint8 RGB of whole cells at `mpp`, resampled from a level of `stored_mpp`."""
    pool = max(1, round(_SAMPLE_MPP / mpp))
    side = min(_SAMPLE_PX * pool, cell_px // (8 * pool) * 8 * pool)
    centre = slice((cell_px - side) // 2, (cell_px + side) // 2)
    samples = pixels.reshape(len(pixels) // cell_px, cell_px, -1, cell_px, 3)[:, centre, :, centre].swapaxes(
        1, 2
    )
    levels = [_pool(density(samples[..., 1:2], glass[1:2])[0], pool)]
    for _ in range(3):
        levels.append(_pool(levels[-1], 2))
    levels.append(levels[-1].mean(axis=(-2, -1), keepdims=True))
    power = [np.square(level).mean(axis=(-2, -1), dtype=np.float64) for level in levels]
    # Tissue is smoother from pixel to pixel at higher power, and noise is not.
    middle = (power[2] - power[3]) * min(pool * mpp / HIGH_POWER_MPP, 1)
    bands = power[0] - power[1], middle, (power[3] - power[4]) * pool * mpp / _LOW_POWER_MPP

    sparse = slice(None, None, max(1, side // 32))
    colours = density(samples[:, :, sparse, sparse], glass).reshape(3, *samples.shape[:2], -1)
    is_stained = colours.max(axis=0) > _STAINED
    foreign = (is_stained & ~has_stain_hue(colours)).mean(-1)
    cyan = (is_stained & (colours[0] > 1.4 * colours[1])).mean(-1)
    periods = [_JPEG_BLOCK_PX * each / mpp for each in stored_mpp]
    planes = (
        *colours.mean(-1),
        foreign,
        *bands,
        *_inner(levels, min(pool * mpp / HIGH_POWER_MPP, 1)),
        levels[1].max(axis=(-2, -1)),
        cyan,
        *_extreme_hues(colours),
        _blockiness(samples[..., 1], periods),
    )
    return Looks(*np.array(planes, np.float32))


def _inner(levels: list[np.ndarray], middle_factor: float) -> np.ndarray:
    """Over blocks of 8 sample pixels, leaving out those under half as dense as the densest quarter."""
    finest = _pool(np.square(levels[0]), 2) - np.square(levels[1])
    middle = _pool(np.square(levels[2]), 2) - np.square(levels[3])
    planes = np.array([levels[3], _pool(_pool(finest, 2), 2), middle * middle_factor])
    planes = planes.reshape(*planes.shape[:3], -1)
    is_inner = planes[0] >= 0.5 * np.sort(planes[0])[..., [3 * planes.shape[-1] // 4]]
    ranked = np.sort(np.where(is_inner, planes, np.inf))
    return np.take_along_axis(ranked, (is_inner.sum(-1, keepdims=True) - 1)[None] // 2, -1)[..., 0]


def _extreme_hues(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels count by how far their red lies beyond the spread around the cell's own hue."""
    red, green, blue = colours * (colours[1] > _STAINED)

    def ratio(plane: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.vecdot(plane, weight) / (np.vecdot(green, weight) + 1e-9)

    excess = red - ratio(red, green > 0)[..., None] * green
    spread = excess.std(-1, keepdims=True)
    pinkest, bluest = (np.maximum(sign * excess - spread, 0) for sign in (-1, 1))
    return ratio(red, pinkest), ratio(blue, pinkest), ratio(red, bluest)


def _blockiness(green: np.ndarray, periods: list[float]) -> np.ndarray:
    """The lesser of the two axes, as tissue can be striped along one. The blocks may start anywhere."""
    if min(periods) < _LEAST_BLOCK_PX:
        return np.zeros(green.shape[:2])
    green, found = green.astype(np.int16), []
    for axis, period in zip((-2, -1), periods, strict=True):
        # The root keeps a few strong edges from drowning the small steps between blocks.
        profile = np.sqrt(np.abs(np.diff(green, axis=axis)), dtype=np.float32).mean(-3 - axis)
        mean = profile.mean(-1, keepdims=True)
        wave = np.exp(2j * np.pi * np.arange(profile.shape[-1]) / period).astype(np.complex64)
        found.append(2 * np.abs(((profile - mean) * wave).mean(-1)) / (mean[..., 0] + 1e-6))
    return np.minimum(*found)


def _pool(values: np.ndarray, size: int) -> np.ndarray:
    corners = [values[..., row::size, column::size] for row in range(size) for column in range(size)]
    return sum(corners[1:], corners[0]) / len(corners)
