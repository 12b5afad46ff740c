"""Put labelled images through the plugin's own engine, and set what it found beside the truth."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from napari_hcrf.engine.api import Classification, classify_with
from napari_hcrf.engine.ballot import Ballot
from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.run import CERTAIN, Run
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.data.truth import Label, Truth

Planes = Callable[[Slide, Run, Box], list[np.ndarray]]
"""Gives maps of thousandths for one tile of a run."""


@dataclass(frozen=True)
class Observation:
    item: Item
    found: Classification
    histograms: np.ndarray | None
    """For an image with a mask: (maps, benign then tumour, thousandths) counts of pixels."""


def smoothed(slide: Slide, run: Run, tile: Box) -> list[np.ndarray]:
    return [run.maps(tile).smoothed]


def four_potentials(slide: Slide, run: Run, tile: Box) -> list[np.ndarray]:
    return list(run.potentials(tile).astype(np.uint16) * (CERTAIN // 100))


def observe(item: Item, settings: Settings, planes: Planes = smoothed) -> Observation:
    """As in the papers, tissue that is left unmarked counts as benign. What is unknown does not count."""
    with item.open() as slide:
        found = classify_with(slide, settings)
        if item.mask is None:
            return Observation(item, found, None)
        run = found.run
        with closing(Truth(item, slide)) as truth:
            tiles = Box.of(run.layout.shape).tiles(run.layout.tile_px)
            counts = (_count(planes(slide, run, tile), truth.labels(tile, run.layout.step)) for tile in tiles)
            return Observation(item, found, sum(counts, next(counts)))


def ballot_of(observation: Observation) -> Ballot:
    run = observation.found.run
    return Ballot.gather(
        run, list(Box.of(run.layout.shape).tiles(run.layout.tile_px)), None, confident_from=1
    )


def fields_of(slide: Slide, side_um: float) -> Iterator[np.ndarray]:
    """The slide cut into whole fields, at its own pixel size."""
    side = round(side_um / slide.known_spacing_um()[0])
    return (slide.read(box) for box in Box.of(slide.shape).tiles(side) if box.shape == (side, side))


def confusion(histograms: np.ndarray, threshold: float) -> np.ndarray:
    """True positives, false positives, false negatives and true negatives, on a new last axis."""
    cut = max(round(threshold * CERTAIN), 1)
    above, below = histograms[..., cut:].sum(-1), histograms[..., :cut].sum(-1)
    return np.stack([above[..., 1], above[..., 0], below[..., 1], below[..., 0]], axis=-1)


def _count(planes: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    sides = (labels == Label.BENIGN) | (labels == Label.UNMARKED), labels == Label.TUMOUR
    return np.array([[np.bincount(plane[side], minlength=CERTAIN + 1) for side in sides] for plane in planes])
