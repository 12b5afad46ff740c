"""Draw batches of crops, balanced by kind, source and case."""

import io
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageChops, ImageDraw, ImageFilter
from torch import Tensor

from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.fitting.mining import Mined
from napari_hcrf_training.recipe import Augmentation, Schedule

_FILTERS = (
    Image.Resampling.NEAREST,
    Image.Resampling.BILINEAR,
    Image.Resampling.BICUBIC,
    Image.Resampling.LANCZOS,
)


class Batch(NamedTuple):
    pixels: Tensor
    """(batch, 3, side, side), 0 to 255."""
    labels: Tensor
    """(batch, 1, side, side) of `Label`."""


class Sampler:
    def __init__(self, chips: Chips, schedule: Schedule, mined: Mined) -> None:
        self.chips, self.schedule, self.mined = chips, schedule, mined
        self.chances = self._chances()

    def draw(self, count: int, random: np.random.Generator) -> Batch:
        numbers = random.choice(len(self.chips), count, p=self.chances)
        crops = [
            crop(self.chips[number][..., :3], self.mined.labels(self.chips, number), self.schedule, random)
            for number in numbers
        ]
        pixels, labels = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        return Batch(pixels.permute(0, 3, 1, 2), labels[:, None])

    def _chances(self) -> np.ndarray:
        """Within a kind, a source counts by a root of its area, and a case by the root of its chips.

        So a source with few images of one class still shows both, and its look cannot stand for the label.
        """
        items = [self.chips.item(number) for number in range(len(self.chips))]
        chips_of = Counter((item.kind, item.group) for item in items)
        chances = np.array([chips_of[item.kind, item.group] ** -0.5 for item in items]) * self.mined.interest
        pools: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number in np.flatnonzero(chances).tolist():
            pools[items[number].kind][items[number].source].append(number)
        chip_mm2 = (self.chips.side * self.chips.mpp) ** 2 / 1e6
        for kind, share in self.schedule.shares.items():
            sizes = {
                name: sum(min(items[n].area_mm2, chip_mm2) for n in pool) ** 0.4
                for name, pool in pools[kind].items()
            }
            for name, pool in pools[kind].items():
                chances[pool] *= share * sizes[name] / sum(sizes.values()) / chances[pool].sum()
        if not chances.sum():
            raise DataError("No training image has labelled tissue that the recipe can use.")
        return chances / chances.sum()


def crop(
    pixels: np.ndarray, labels: np.ndarray, schedule: Schedule, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A square at a random place, scale and orientation, resampled as some scanner or other might."""
    side, size, changes = schedule.crop_px, len(pixels), schedule.augmentation
    image, truth = (
        Image.fromarray(np.ascontiguousarray(pixels)),
        Image.fromarray(np.ascontiguousarray(labels)),
    )
    if random.random() < 0.25 and changes.scale:
        angle = random.uniform(0, 90)
        image = image.rotate(
            angle,
            Image.Resampling.NEAREST if random.random() < 0.3 else Image.Resampling.BICUBIC,
            fillcolor="white",
        )
        truth = truth.rotate(angle, fillcolor=int(Label.GLASS))
    span = side * np.exp(
        random.uniform(-1, 1) * np.log1p(changes.scale) + random.normal(0, changes.scale / 6, 2)
    )
    span = np.minimum(span.round(), size) if random.random() < 0.8 else np.array([side, side])
    corner = np.floor(random.random(2) * (size - span + 1))
    area = (*corner.tolist(), *(corner + span).tolist())
    image = _blemish(image.resize((side, side), random.choice(_FILTERS), area), changes, random)
    both = np.dstack(
        [np.asarray(image), np.asarray(truth.resize((side, side), Image.Resampling.NEAREST, area))]
    )
    both = np.rot90(both, int(random.integers(4)))[:: random.choice((-1, 1))]
    return both[..., :3], both[..., 3]


def _blemish(image: Image.Image, changes: Augmentation, random: np.random.Generator) -> Image.Image:
    if random.random() < changes.ink:
        ink = Image.new("RGB", image.size, "white")
        colour = tuple(random.integers(30, 220, 3).tolist())
        stroke = (random.uniform(-0.3, 1.3, 6) * image.width).tolist()
        ImageDraw.Draw(ink).line(stroke, colour, int(random.integers(4, image.width // 2)), "curve")
        image = ImageChops.multiply(image, ink.filter(ImageFilter.BoxBlur(1)))
    if random.random() < changes.jpeg:
        saved = io.BytesIO()
        image.save(
            saved, "JPEG", quality=int(random.integers(40, 96)), subsampling=int(random.choice((0, 2)))
        )
        image = Image.open(saved)
    return image
