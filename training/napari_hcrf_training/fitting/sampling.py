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
from napari_hcrf_training.fitting.mining import PLACE_PX, Mined, at_places
from napari_hcrf_training.recipe import Augmentation, Schedule

_FILTERS = (
    Image.Resampling.NEAREST,
    Image.Resampling.BILINEAR,
    Image.Resampling.BICUBIC,
    Image.Resampling.LANCZOS,
)
_FLIPS = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.TRANSPOSE
_WORTH = np.array(
    [{Label.UNMARKED: 0.4, Label.UNKNOWN: 0.01, Label.GLASS: 0.1}.get(each, 1) for each in Label]
)
"""Of each label, as a crop's centre."""
_FOR_SIGNET_HEAD = {
    "signet": {Label.TUMOUR: Label.SIGNET, Label.UNMARKED: Label.BESIDE_SIGNET},
    "other": {Label.BENIGN: Label.NO_SIGNET},
}


class Batch(NamedTuple):
    pixels: Tensor
    """(batch, 3, side, side), 0 to 255."""
    labels: Tensor
    """(batch, 1, side, side) of `Label`."""


class Sampler:
    def __init__(self, chips: Chips, schedule: Schedule, mined: Mined, has_signet_head: bool = False) -> None:
        self.chips, self.schedule, self.mined = chips, schedule, mined
        self.has_signet_head = has_signet_head
        self.chances = self._chances()

    def draw(self, count: int, side: int, random: np.random.Generator) -> Batch:
        numbers = random.choice(len(self.chips), count, p=self.chances)
        crops = [self._crop(number, side, random) for number in numbers]
        pixels, labels = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        return Batch(pixels.permute(0, 3, 1, 2), labels[:, None])

    def _crop(self, number: int, side: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Centred where something is known, and more often where the network went wrong."""
        chip = self.chips[number]
        labels = self.mined.labels(self.chips, number, chip[..., 3])
        chances = _WORTH[at_places(labels)] * (self.mined.chances[number] + 1e-6)
        place = np.unravel_index(
            random.choice(chances.size, p=chances.ravel() / chances.sum()), chances.shape
        )
        centre = (np.array(place[::-1]) + random.uniform(-0.25, 1.25, 2)) * PLACE_PX
        pixels, labels = crop(chip, labels, centre, side, self.schedule.augmentation, random)
        if self.has_signet_head and (kind := self.chips.item(number).kind) in _FOR_SIGNET_HEAD:
            labels = np.array([_FOR_SIGNET_HEAD[kind].get(label, label) for label in Label], np.uint8)[labels]
        return pixels, labels

    def _chances(self) -> np.ndarray:
        """Within a kind, a source counts by a root of its area, and so does a case.

        So a source with few images of one class still shows both, and its look cannot stand for the label.
        """
        items = [self.chips.item(number) for number in range(len(self.chips))]
        chips_of = Counter((item.kind, item.group) for item in items)
        chances = np.array([chips_of[item.kind, item.group] ** -0.7 for item in items])
        chances *= self.mined.chances.mean((1, 2))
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
    chip: np.ndarray,
    labels: np.ndarray,
    centre: np.ndarray,
    side: int,
    changes: Augmentation,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A square near `centre`, an x and a y, at a random scale and orientation, with blemishes."""
    size = len(chip)
    span = side * np.exp(
        random.uniform(-1, 1) * np.log1p(changes.scale) + random.normal(0, changes.scale / 6, 2)
    )
    span = np.minimum(span.round(), size) if random.random() < 0.8 else np.array([side, side])
    corner = np.floor(centre - span / 2).clip(0, size - span)
    angle = random.uniform(0, 90) if random.random() < 0.25 and changes.scale else 0
    # Only as much is copied as a turn can bring into the square.
    margin = np.ceil(span * 0.22) if angle else 0
    (left, top), (right, bottom) = (
        each.clip(0, size).astype(int).tolist() for each in (corner - margin, corner + span + margin)
    )
    image = Image.frombuffer("RGBX", (size, size), chip).crop((left, top, right, bottom)).convert("RGB")
    truth = Image.fromarray(np.ascontiguousarray(labels[top:bottom, left:right]))
    corner -= (left, top)
    if angle:
        pivot, turning = tuple((corner + span / 2).tolist()), _FILTERS[0 if random.random() < 0.3 else 2]
        image = image.rotate(angle, turning, center=pivot, fillcolor="white")
        truth = truth.rotate(angle, center=pivot, fillcolor=int(Label.GLASS))
    area = (*corner.tolist(), *(corner + span).tolist())
    image = _blemish(image.resize((side, side), _FILTERS[random.integers(4)], area), changes, random)
    truth = truth.resize((side, side), Image.Resampling.NEAREST, area)
    for flip in _FLIPS:
        if random.random() < 0.5:
            image, truth = image.transpose(flip), truth.transpose(flip)
    return np.asarray(image), np.asarray(truth)


def _blemish(image: Image.Image, changes: Augmentation, random: np.random.Generator) -> Image.Image:
    if random.random() < changes.ink:
        ink = Image.new("RGB", image.size, "white")
        colour = tuple(random.integers(30, 220, 3).tolist())
        stroke = (random.uniform(-0.3, 1.3, 6) * image.width).tolist()
        ImageDraw.Draw(ink).line(stroke, colour, int(random.integers(4, image.width // 2)), "curve")
        image = ImageChops.multiply(image, ink.filter(ImageFilter.BoxBlur(1)))
    size, is_coarse = image.size, random.random() < changes.coarse
    if is_coarse:
        image = image.reduce(2)
    if random.random() < changes.jpeg:
        saved, quality = io.BytesIO(), int(random.integers(70 if is_coarse else changes.worst_jpeg, 96))
        image.save(saved, "JPEG", quality=quality, subsampling=int(random.choice((0, 2))))
        image = Image.open(saved)
    return image.resize(size, Image.Resampling.BICUBIC) if is_coarse else image
