"""Put labelled images through the plugin's own engine, and set what it found beside the truth."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from napari_hcrf.engine.api import Classification, classify_with
from napari_hcrf.engine.conclusion import conclude, refusal
from napari_hcrf.engine.plan import Plan
from napari_hcrf.engine.tally import Tally
from napari_hcrf.geometry import Box
from napari_hcrf.models.description import Description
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
    """For a normal image, or one with a mask: (maps, benign then tumour, thousandths) counts of pixels."""
    threshold: float
    """The attention's, for this image."""

    def confusion(self, threshold: float | None = None) -> np.ndarray:
        """Of the first map, by default at the image's own threshold."""
        assert self.histograms is not None
        return confusion(self.histograms[0], threshold or self.threshold)

    def flagged_share(self, threshold: float | None = None) -> float:
        """How much of a normal image's tissue is in the attention."""
        return float(self.confusion(threshold)[1] * self.found.map_mpp**2 / 1e6 / self.found.tissue_area_mm2)


def smoothed(slide: Slide, run: Run, tile: Box) -> list[np.ndarray]:
    return [run.maps(tile).smoothed]


def four_potentials(slide: Slide, run: Run, tile: Box) -> list[np.ndarray]:
    return list(run.potentials(tile).astype(np.uint16) * (CERTAIN // 100))


def observe(item: Item, settings: Settings, planes: Planes = smoothed) -> Observation:
    """As in the papers, tissue that is left unmarked counts as benign. What is unknown does not count."""
    with item.open() as slide:
        found = classify_with(slide, settings)
        run = found.run
        if item.mask is None and item.label != "normal":
            return Observation(item, found, None, run.layout.threshold)
        with closing(Truth(item, slide)) as truth:
            tiles = Box.of(run.layout.shape).tiles(run.layout.tile_px)
            counts = (_count(planes(slide, run, tile), truth.labels(tile, run.layout.step)) for tile in tiles)
            return Observation(item, found, sum(counts, next(counts)), run.layout.threshold)


def concluded_again(observation: Observation, description: Description) -> Observation:
    """With the verdict and the threshold of another calibration of the same maps."""
    run = observation.found.run
    with observation.item.open() as slide:
        summary = refusal(slide, run.layout, None) or conclude(
            run, Plan.make(slide, run.layout), description, None
        )
    threshold = description.threshold_for(run.layout.scales)
    return replace(observation, found=replace(observation.found, summary=summary), threshold=threshold)


def tally_of(found: Classification) -> Tally:
    run = found.run
    return Tally.gather(run, list(Box.of(run.layout.shape).tiles(run.layout.tile_px)), None, confident_from=1)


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
