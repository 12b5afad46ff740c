"""Whether a cancer is cleared when it is small, or spoilt, and lies by benign tissue."""

import itertools
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_hcrf.engine.api import classify_with
from napari_hcrf.models.catalogue import model_folder, read_description
from napari_hcrf.settings import Settings
from napari_hcrf_training.evaluation import pieces
from napari_hcrf_training.evaluation.changes import DEGRADATIONS
from napari_hcrf_training.evaluation.measures import share
from napari_hcrf_training.observe import Observation, tally_of
from napari_hcrf_training.progress import Bars, tracked

_TRIALS = 32
"""Of each degradation, and of each way to place a focus."""
_FRAGMENT_UM = 500
_HOST_UM = 700
_FOCUS_UM = 252
"""The diameter of 0.05 mm²."""
_FOCUS_HOST_UM = 2236
"""The side of 5 mm²."""
_MOST_HOSTS = 4


def degraded_cancers(observations: Sequence[Observation], settings: Settings, bars: Bars) -> dict[str, Any]:
    """For each degradation of a fragment beside sharp benign tissue, what became of it.

    `missed` counts those that the networks alone would have cleared, which shows where they stop holding.
    """
    hosts = _hosts(observations, _HOST_UM, settings)
    fragments = pieces.cancer_pieces([each.item for each in observations], _FRAGMENT_UM, 0.1)
    if not hosts or not fragments:
        return {}
    count, turns = min(_TRIALS, len(fragments)), zip(itertools.cycle(hosts), itertools.cycle(fragments))
    trials = {name: list(itertools.islice(turns, count)) for name in DEGRADATIONS}
    return {
        name: _tally(
            [_classify(pieces.beside(host, change(piece)), settings) for host, (_, piece) in trials[name]]
        )
        for name, change in tracked(list(DEGRADATIONS.items()), bars, "Degraded cancers")
    }


def small_foci(observations: Sequence[Observation], settings: Settings, bars: Bars) -> dict[str, Any]:
    """What became of discs of 0.05 mm² that are at least a quarter marked tumour, in or by benign tissue."""
    hosts = _hosts(observations, _FOCUS_HOST_UM, settings)
    finest = read_description(model_folder(settings.model)).scales[-1].max_mpp
    items = [each.item for each in observations if each.item.coarsest_mpp <= finest]
    foci = [piece for _, piece in pieces.cancer_pieces(items, _FOCUS_UM, 0.25)[:_TRIALS]] if hosts else []
    pasted, detached, random = [], [], np.random.default_rng(0)
    for host, focus in zip(itertools.cycle(hosts), tracked(foci, bars, "Small foci")):
        down, across = random.integers(0, _FOCUS_UM // 2, 2).tolist()
        glass = np.full((2 * _FOCUS_UM, 2 * _FOCUS_UM, 3), pieces.GLASS, np.uint8)
        pasted.append(_classify(pieces.disc_on(host, focus, _FOCUS_UM, (down, across)), settings))
        detached.append(
            _classify(pieces.beside(host, pieces.disc_on(glass, focus, _FOCUS_UM, (down, across))), settings)
        )
    return {"pasted into benign tissue": _tally(pasted), "detached": _tally(detached)} if foci else {}


def _hosts(observations: Sequence[Observation], side: int, settings: Settings) -> list[np.ndarray]:
    """Squares that are cleared, from the smallest benign slides, which are the biopsies."""
    slides = [each for each in observations if each.item.label == "normal" and each.item.is_slide]
    squares = (
        pieces.benign_piece(each.item, side)
        for each in sorted(slides, key=lambda each: each.found.tissue_area_mm2)
    )
    cleared = (
        each
        for each in squares
        if each.shape[:2] == (side, side) and _classify(each, settings)[0] == "normal"
    )
    return list(itertools.islice(cleared, _MOST_HOSTS))


def _classify(pixels: np.ndarray, settings: Settings) -> tuple[str, str, bool]:
    """The verdict, its reason, and whether the networks gave every field a normal score."""
    description = read_description(model_folder(settings.model))
    with tempfile.TemporaryDirectory() as store:
        found = classify_with(pixels, replace(settings, mpp=pieces.MPP, out=Path(store)))
        score = tally_of(found).score(description, with_flawed=True) or 0
    return found.verdict, found.reason, score < description.limits_for(found.summary.scales).normal_below


def _tally(outcomes: Sequence[tuple[str, str, bool]]) -> dict[str, Any]:
    verdicts, reasons, missed = zip(*outcomes, strict=True)
    return {
        "abnormal": share([each == "abnormal" for each in verdicts]),
        "cleared": share([each == "normal" for each in verdicts]),
        "missed": share(missed),
        "reasons": dict(
            Counter(f"{verdict}: {reason}" for verdict, reason in zip(verdicts, reasons, strict=True))
        ),
    }
