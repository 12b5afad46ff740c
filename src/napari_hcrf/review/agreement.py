"""How far readers agree with each other and with the model: Dice on marks, and Cohen's kappa on verdicts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, get_args

import numpy as np

from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.review.consensus import CONSENSUS
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import Known, table
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import load_opinion
from napari_hcrf.store.readers import reader_key

MODEL = "model"

_VERDICTS = get_args(Verdict)
_DRAWS = 4000
# A side's word on a pixel: 0 for none, 1 for benign, 2 for tumour.
_OF_READER = table({Known.BENIGN: 1, Known.TUMOUR: 2})
_OF_MODEL = table({Known.MODEL_BENIGN: 1, Known.MODEL_TUMOUR: 2})


@dataclass(frozen=True)
class Comparison:
    """Two readers on one slide, or a reader and the model."""

    result: str
    readers: tuple[str, str]
    with_model: bool
    """If so, the second is the model."""
    verdicts: tuple[Verdict | None, Verdict | None]
    dice: float | None
    """Of tumour, over the tissue that both call tumour or benign. None if neither has any tumour there."""
    compared_area_mm2: float | None
    """This and the next are None for a slide with no pixel size."""
    uncompared_tumour_area_mm2: float | None
    """Tumour by one, where the other says neither tumour nor benign."""


def compare_slide(result: AnyResult) -> list[Comparison]:
    """Every pair of a slide's readers, and each reader with the model at its own threshold."""
    reading = Reading(result)
    path, run, names = reading.result.path, reading.run, reading.readers
    people = [at for at, name in enumerate(names) if reader_key(name) != reader_key(CONSENSUS)]
    pairs = [*combinations(people, 2), *((at, len(names)) for at in range(len(names)) if run)]
    marks = [Corrections(path, name) for name in names]
    grid = Grid.of(run, reading.record.shape, reading.record.spacing_um)
    model = Plane(Predictions(run) if run else None, run.layout.threshold if run else 1)
    counts = np.zeros((len(pairs), 3, 3), np.int64)
    for tile in grid.tiles(box for each in marks for box in each.boxes()):
        calls = model.read(tile, grid.step)
        counted = calls != Known.GLASS.value
        words = [
            *(_OF_READER[each.marks(tile, grid.step)][counted] for each in marks),
            _OF_MODEL[calls][counted],
        ]
        for table_of_pair, (first, second) in zip(counts, pairs, strict=True):
            table_of_pair += np.bincount(words[first] * 3 + words[second], minlength=9).reshape(3, 3)
    verdicts = [
        *(load_opinion(path, name).verdict for name in names),
        reading.summary.verdict if reading.summary else None,
    ]
    pixel_mm2 = grid.pixel_mm2 if reading.record.spacing_um else None
    found = []
    for pixels, (first, second) in zip(counts, pairs, strict=True):
        with_model, tumour = second == len(names), pixels[2, 1:].sum() + pixels[1:, 2].sum()
        uncompared = pixels[2, 0] + pixels[0, 2] * (not with_model)
        found.append(
            Comparison(
                str(path),
                (names[first], MODEL if with_model else names[second]),
                with_model,
                (verdicts[first], verdicts[second]),
                round(float(2 * pixels[2, 2] / tumour), 4) if tumour else None,
                pixel_mm2 and round(float(pixels[1:, 1:].sum() * pixel_mm2), 4),
                pixel_mm2 and round(float(uncompared * pixel_mm2), 4),
            )
        )
    return found


def summarise(comparisons: Iterable[Comparison]) -> list[dict[str, Any]]:
    """For each pair, the mean Dice of its slides and kappa on its verdicts, with 95% intervals."""
    by_pair: dict[tuple, list[Comparison]] = defaultdict(list)
    for each in comparisons:
        by_pair[each.with_model, *map(reader_key, each.readers)].append(each)
    whole = []
    for _, slides in sorted(by_pair.items()):
        dices = [slide.dice for slide in slides if slide.dice is not None]
        verdicts = [slide.verdicts for slide in slides if all(slide.verdicts)]
        dice, dice_interval = mean_with_interval(dices)
        value, interval = kappa_with_interval(verdicts)
        whole.append(
            {
                "readers": list(slides[0].readers),
                "with_model": slides[0].with_model,
                "slides_with_dice": len(dices),
                "dice": dice,
                "dice_interval": dice_interval,
                "slides_with_verdicts": len(verdicts),
                "verdicts_agreed": sum(first == second for first, second in verdicts),
                "kappa": value,
                "kappa_interval": interval,
            }
        )
    return whole


def mean_with_interval(values: list[float]) -> tuple[float | None, list[float] | None]:
    """The interval is from resampling the slides, so one slide has none."""
    if len(values) < 2:
        return next(iter(values), None), None
    means = np.random.default_rng(0).choice(values, (_DRAWS, len(values))).mean(axis=1)
    return round(float(np.mean(values)), 4), _interval(means)


def kappa_with_interval(verdicts: list[tuple]) -> tuple[float | None, list[float] | None]:
    """Cohen's kappa, unweighted; None while only one verdict has ever been given.

    The interval is from a Dirichlet posterior with two slides' worth of even prior. Resampling would give
    a few slides that all agree an interval of no width.
    """
    used = [verdict for verdict in _VERDICTS if any(verdict in pair for pair in verdicts)]
    if len(used) < 2:
        return None, None
    counts = np.array([[verdicts.count((first, second)) for second in used] for first in used], float)
    draws = np.random.default_rng(0).dirichlet(counts.ravel() + 2 / counts.size, _DRAWS)
    value = round(float(_kappa(counts / counts.sum())), 4)
    low, high = _interval(_kappa(draws.reshape(-1, *counts.shape)))
    return value, [min(low, value), max(high, value)]


def _kappa(shares: np.ndarray) -> np.ndarray:
    by_chance = (shares.sum(-1) * shares.sum(-2)).sum(-1)
    return (np.trace(shares, axis1=-2, axis2=-1) - by_chance) / (1 - by_chance)


def _interval(draws: np.ndarray) -> list[float]:
    return np.quantile(draws, (0.025, 0.975)).round(4).tolist()
