"""Check a slide's pixel size against the size of its cells, which is much the same in every tissue."""

from dataclasses import replace

import numpy as np
import torch

from napari_hcrf.geometry import Box
from napari_hcrf.models.gauge import PATCH_MPP, PATCH_PX, densities_of, shipped_gauge
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide

_MOST_PATCHES = 48
_LEAST_PATCHES = 4
_BELIEVED_OCTAVES = (-0.55, 0.7)
"""A factor of two is one octave. Sharp scans and small cells look coarser than they are, hence the skew."""
_LEVEL_RATIO = 1.8
"""Patches are shrunk from a finer level, as a pyramid's levels are soft, which reads as a finer scale."""


def contradicting_mpp(slide: Slide, centres_um: np.ndarray) -> float | None:
    """The pixel size that the tissue at these (row, column) places suggests, if far from the slide's."""
    if len(centres_um) < _LEAST_PATCHES:
        return None
    octaves, error = gauge_octaves(slide, centres_um)
    if _BELIEVED_OCTAVES[0] - error < octaves < _BELIEVED_OCTAVES[1] + error:
        return None
    down, across = slide.known_spacing_um()
    return float(f"{(down * across) ** 0.5 * 2**octaves:.2g}")


def gauge_octaves(slide: Slide, centres_um: np.ndarray) -> tuple[float, float]:
    """log2 of the apparent pixel size over the slide's own, and its standard error.

    Patches count by the gauge's certainty, so that fat, mucus and bare stroma count for little.
    """
    mpp = max(PATCH_MPP, *slide.known_spacing_um())
    slide, step = replace(slide, source_mpp=mpp / _LEVEL_RATIO), slide.step_at(mpp)
    picked = np.linspace(0, len(centres_um) - 1, min(len(centres_um), _MOST_PATCHES)).astype(int)
    last = np.maximum(np.subtract(slide.shape_at(step), PATCH_PX), 0)
    corners = (centres_um[picked] / mpp - PATCH_PX / 2).astype(int).clip(0, last)
    boxes = (Box.of((PATCH_PX, PATCH_PX)).shift(*corner) for corner in corners.tolist())
    patches = np.stack([read_what_remains(slide, box, step, PATCH_PX)[0] for box in boxes])
    with torch.inference_mode():
        octaves, variance = (each.numpy() for each in shipped_gauge()(densities_of(patches)))
    mean = np.average(octaves, weights=1 / variance)
    return float(mean - np.log2(mpp / PATCH_MPP)), float((1 / variance).sum() ** -0.5)
