"""Cut images into squares of tissue at one scale, kept on disk so that data may exceed memory."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_hcrf.files import replacing
from napari_hcrf.geometry import Box, centres
from napari_hcrf.machine import cores
from napari_hcrf.slides.tissue.finding import SURVEY_MPP, survey
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.data.truth import Label, Truth
from napari_hcrf_training.recipe import Schedule

_LEAST_TISSUE = 0.08


class Chips:
    """uint8 (side, side, 4) arrays: RGB, then a `Label` for each pixel."""

    def __init__(
        self,
        items: Sequence[Item],
        mpp: float,
        schedule: Schedule,
        folder: Path,
        source_mpp: float | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.items, self.side, self.mpp = list(items), schedule.chip_px, mpp
        # Named by image, so that the folds of a cross-validation share one folder.
        names = (hashlib.sha256(os.fsencode(item.image.resolve())).hexdigest()[:24] for item in items)
        self._paths = [folder / f"{name}.npy" for name in names]
        with ThreadPoolExecutor(cores()) as pool:
            counts = list(
                pool.map(lambda item, path: _cut(item, mpp, source_mpp, schedule, path), items, self._paths)
            )
        self.owners = np.repeat(np.arange(len(items)), counts)
        """For each chip, the number of its item."""
        self._starts = np.cumsum([0, *counts])

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, number: int) -> np.ndarray:
        owner, size = self.owners[number], 4 * self.side**2
        # A file's chips follow its header and end with it, so there is no need to parse that.
        with self._paths[owner].open("rb", buffering=0) as file:
            file.seek(size * int(number - self._starts[owner + 1]), os.SEEK_END)
            return np.fromfile(file, np.uint8, size).reshape(self.side, self.side, 4)

    def item(self, number: int) -> Item:
        return self.items[self.owners[number]]

    def of_item(self, owner: int) -> range:
        return range(self._starts[owner], self._starts[owner + 1])


def _cut(item: Item, mpp: float, source_mpp: float | None, schedule: Schedule, path: Path) -> int:
    if path.exists():
        return len(np.load(path, mmap_mode="r"))
    side = schedule.chip_px
    with item.open() as slide, closing(Truth(item, slide)) as truth:
        step, source = slide.step_at(mpp), replace(slide, source_mpp=source_mpp)
        tissue = survey(slide, SURVEY_MPP).tissue
        # Rounded down, so that no chip ends in a sliver of padding.
        shape = tuple(max(1, int(size / each + 1e-6)) for size, each in zip(slide.shape, step, strict=True))
        boxes = [
            box
            for box in _spread(shape, side)
            if tissue[box.scale(mpp / SURVEY_MPP).slices].mean() >= _LEAST_TISSUE
        ]
        boxes = _choose(boxes, truth, step, schedule.chips_per_image)
        with replacing(path) as scratch:
            chips = np.lib.format.open_memmap(scratch, "w+", np.uint8, (len(boxes), side, side, 4))
            for number, box in enumerate(boxes):
                rows, columns = centres(box, (mpp, mpp), (SURVEY_MPP, SURVEY_MPP))
                labels = truth.labels(box, step)
                if schedule.grow_marks_um:
                    near = (
                        ndimage.distance_transform_edt(labels != Label.TUMOUR) * mpp <= schedule.grow_marks_um
                    )
                    labels[near & (labels == Label.UNMARKED) & (labels == Label.TUMOUR).any()] = Label.TUMOUR
                on_tissue = tissue.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
                labels[~on_tissue & (labels != Label.TUMOUR)] = Label.GLASS
                margins = (0, side - box.shape[0]), (0, side - box.shape[1]), (0, 0)
                chips[number] = np.pad(np.dstack([source.read(box, step), labels]), margins, mode="symmetric")
            del chips
    return len(boxes)


def _spread(shape: tuple[int, ...], side: int) -> list[Box]:
    """The fewest squares that cover the shape, evenly overlapped."""
    tops, lefts = (
        np.linspace(0, max(size - side, 0), -(-size // side)).astype(int).tolist() for size in shape
    )
    return [Box(top, left, top + side, left + side).clip(Box.of(shape)) for top in tops for left in lefts]


def _choose(boxes: list[Box], truth: Truth, step: tuple[float, float], limit: int) -> list[Box]:
    """At most `limit`, so that a resection does not outweigh a biopsy. Marked tumour may take half."""
    if not truth.has_mask and len(boxes) <= limit:
        return boxes
    shuffled = [boxes[number] for number in np.random.default_rng(0).permutation(len(boxes))]
    if not truth.has_mask:
        return shuffled[:limit]
    marked, rest = [], []
    for box in shuffled:
        labels = truth.labels(box.scale(1 / 8), (step[0] * 8, step[1] * 8))
        if (labels == Label.TUMOUR).any():
            marked.append(box)
        elif (labels != Label.UNKNOWN).any():
            rest.append(box)
    marked = marked[: max(limit // 2, limit - len(rest))]
    return marked + rest[: limit - len(marked)]
