"""Reviewed regions as a training set. What no person has marked is unknown, whatever a model says."""

import csv
import math
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from PIL import Image

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import LABELS
from napari_hcrf.exchange.destination import new_folder, refuse_inputs
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.progress import OnProgress, part, silent
from napari_hcrf.review.known import CLASS_GREYS, UNKNOWN, table
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.settings import Settings
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide

COLUMNS = ("image", "mask", "label", "case", "split", "mpp", "reviewed")
FINEST_MPP = 0.92
FIELD_UM = 1000

_SALVAGE_PX = 64
_GREYS = table(CLASS_GREYS, rest=UNKNOWN)


def write_dataset(
    results: Iterable[AnyResult],
    out: str | os.PathLike[str],
    *,
    mpp: float | None = None,
    reader: str | None = None,
    slide: Slide | None = None,
    progress: OnProgress = silent,
) -> int:
    """Write each field that holds the reader's marks, no finer than `mpp`, and return how many there are.

    `slide` stands in for the one of these slides that has moved or is no file.
    """
    out, finest_mpp = Path(out), Settings(mpp=mpp).mpp or FINEST_MPP
    every = [Reading(result, reader=reader) for result in results]
    refuse_inputs(out, [reading.result for reading in every])
    # Results of one slide in two stores are one case, and each keeps its own marks.
    marked = {item.result.path.resolve(): item for item in every if item.is_marked(item.bounds)}
    rows: list[tuple[str, ...]] = []
    with new_folder(out) as scratch:
        for name in ("images", "masks"):
            (scratch / name).mkdir()
        for number, reading in enumerate(marked.values()):
            if slide is not None and slide.fingerprint == reading.record.fingerprint:
                reading = Reading(reading.result, slide, reader)
            case, field_mpp = reading.record.fingerprint[:20], _field_mpp(reading, finest_mpp)
            for pixels, mask in _fields(
                reading, field_mpp, part(progress, number / len(marked), 1 / len(marked))
            ):
                names = [f"{folder}/{case}-{len(rows):05}.png" for folder in ("images", "masks")]
                for name, array in zip(names, (pixels, mask), strict=True):
                    Image.fromarray(array).save(scratch / name, compress_level=1)
                rows.append((*names, _label(mask), case, "", f"{field_mpp:.6g}", "yes"))
        if not rows:
            elsewhere = next((item.reader_caveat for item in every if item.reader_caveat), "")
            raise ExchangeError(
                elsewhere or "Nothing has been reviewed yet. Correct, accept or reject some foci first."
            )
        with (scratch / "index.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *rows])
    return len(rows)


def _label(mask: np.ndarray) -> str:
    """The gravest class that is marked, so that a field with dysplasia or a doubt is not normal."""
    return next(label for known, label in LABELS.items() if (mask == CLASS_GREYS[known]).any())


def _field_mpp(reading: Reading, finest_mpp: float) -> float:
    if reading.record.spacing_um is None:
        raise ExchangeError(f"{reading.record.name} has no pixel size. Classify it with one first.")
    return max(*reading.record.spacing_um, finest_mpp)


def _fields(reading: Reading, mpp: float, progress: OnProgress) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    assert reading.record.spacing_um is not None
    step: Pair = mpp / reading.record.spacing_um[0], mpp / reading.record.spacing_um[1]
    with reading.slide() as slide:
        boxes = [box for box in _lattice(slide, step, FIELD_UM / mpp) if reading.is_marked(box.scale(step))]
        for done, box in enumerate(boxes):
            progress(done / len(boxes))
            mask = _GREYS[reading.corrections.marks(box, step)]
            if (mask != UNKNOWN).any():
                pixels, unreadable = read_what_remains(slide, box, step, _SALVAGE_PX)
                mask[unreadable] = UNKNOWN
                if (mask != UNKNOWN).any():
                    yield pixels, mask


def _lattice(slide: Slide, step: Pair, side_px: float) -> Iterator[Box]:
    """Fields of one size, as near to `side_px` as fills the slide, so that none is a sliver."""
    cuts = [
        np.linspace(0, length, max(math.floor(length / side_px + 0.5), 1) + 1).astype(int).tolist()
        for length in slide.shape_at(step)
    ]
    for (top, bottom), (left, right) in product(*map(pairwise, cuts)):
        yield Box(top, left, bottom, right)
