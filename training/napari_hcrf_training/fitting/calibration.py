"""Choose the attention threshold, the score's calibration and the verdict's limits on validation data."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from napari_hcrf.engine.ballot import Ballot
from napari_hcrf.hcrf.parameters import Calibration, Limits
from napari_hcrf.models.description import Description, Scale
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation.measures import segmentation_measures
from napari_hcrf_training.observe import Observation, ballot_of, confusion
from napari_hcrf_training.recipe import Recipe

_THRESHOLDS = np.arange(10, 91, 2) / 100
_SHRINKAGE = 0.002
_LEAST_AREA_MM2 = 0.2
_ABNORMAL_MARGIN = 1.5
"""In log odds. It is wide, as a few validation cases do not show how weak a cancer can score."""
_NORMAL_MARGIN = 3.0

Ballots = list[tuple[Item, Ballot]]


def choose_threshold(observations: Sequence[Observation], min_recall: float) -> float:
    """The best mean Dice among the thresholds that reach the recall, or else the lowest."""
    histograms = np.array([each.histograms[0] for each in observations if each.histograms is not None])
    measures = [segmentation_measures(confusion(histograms, threshold)) for threshold in _THRESHOLDS]
    dice, recall = (np.array([np.nanmean(each[name]) for each in measures]) for name in ("dice", "recall"))
    return float(_THRESHOLDS[np.where(recall >= min_recall, dice, -_THRESHOLDS).argmax()])


def calibrated(description: Description, recipe: Recipe, observations: Sequence[Observation]) -> Description:
    ballots = [(each.item, ballot_of(each)) for each in observations if each.found.run.layout.scales]
    ballots = [(item, ballot) for item, ballot in ballots if ballot.votes.any()]
    # Scraps much smaller than a field say little about fields, so they count only when there is nothing else.
    sizeable = [(item, ballot) for item, ballot in ballots if item.area_mm2 >= _LEAST_AREA_MM2]
    if {"abnormal", "normal"} <= {item.label for item, _ in sizeable}:
        ballots = sizeable
    scales = tuple(
        scale.model_copy(update={"calibration": _fit_line(scale, _its_job(scale, recipe, ballots))})
        for scale in description.scales
    )
    description = description.model_copy(update={"scales": scales})
    return description.model_copy(update={"limits": _choose_limits(description, recipe.sensitivity, ballots)})


def _its_job(scale: Scale, recipe: Recipe, ballots: Ballots) -> Ballots:
    """What a scale must get right: benign images, and the cancers for which it is the finest that learnt."""

    def learners(item: Item, ballot: Ballot) -> list[str]:
        return [name for name in ballot.layout.scales if recipe.schedules[name].uses(item)]

    seen = [pair for pair in ballots if scale.name in pair[1].layout.scales]
    learnt = [pair for pair in seen if pair[0].label == "normal" or scale.name in learners(*pair)]
    cancers = [pair for pair in learnt if pair[0].label == "abnormal"]
    own = [pair for pair in cancers if learners(*pair)[-1] == scale.name]
    return [pair for pair in learnt if pair[0].label != "abnormal"] + (own or cancers)


def _benign_fields(ballot: Ballot) -> np.ndarray:
    """A mask of fields that overlap by half and are at least a quarter as full as the fullest."""
    counts, stride = ballot.in_fields(ballot.votes).numpy(), max(ballot.layout.field_cells // 2, 1)
    chosen = np.zeros(counts.shape, bool)
    chosen[::stride, ::stride] = True
    chosen.flat[counts.argmax()] = True
    return chosen & (counts >= counts.max() / 4)


def _fit_line(scale: Scale, ballots: Ballots) -> Calibration:
    """Logistic regression with slopes that cannot be negative, in which the classes count equally.

    Every field of a benign image is a negative, and the worst field of an abnormal image is a positive.
    """
    rows, groups = [], []
    for item, ballot in ballots:
        evidence = ballot.evidence()[:, ballot.layout.scales.index(scale.name)].numpy()
        is_cancer = item.label == "abnormal"
        chosen = (
            evidence.reshape(2, -1)[:, [evidence.sum(0).argmax()]]
            if is_cancer
            else evidence[:, _benign_fields(ballot)]
        )
        rows += chosen.T.tolist()
        groups += [(is_cancer, item.source)] * chosen.shape[1]
    sizes = Counter(groups)
    if len({is_cancer for is_cancer, _ in sizes}) < 2:
        raise DataError(f"The val split needs both classes at the {scale.name} scale.")
    evidence, truth = np.array(rows), np.array([is_cancer for is_cancer, _ in groups])
    weight = np.array([sizes[group] ** -0.5 for group in groups])
    weight /= np.where(truth, weight[truth].sum(), weight[~truth].sum()) * 2

    def cost(line: np.ndarray) -> float:
        margins = np.where(truth, 1, -1) * (evidence @ line[:2] + line[2])
        return float(-weight @ special.log_expit(margins) + _SHRINKAGE * line[:2] @ line[:2])

    line = optimize.minimize(cost, (1, 1, 0), bounds=((0, None), (0, None), (None, None))).x.round(4)
    return Calibration(cpel=line[0], attention=line[1], intercept=line[2])


def _choose_limits(description: Description, sensitivity: float, ballots: Ballots) -> Limits:
    """Cancer comes first: `normal` starts well under the weakest cancers, and never above even odds."""
    cancers = special.logit(
        [ballot.score(description) or 0.0 for item, ballot in ballots if item.label == "abnormal"]
    )
    weak, weakest = np.quantile(cancers.clip(-12, 12), (1 - sensitivity, (1 - sensitivity) / 10))
    abnormal_from = np.clip(weak - _ABNORMAL_MARGIN, 0, 2)
    normal_below = min(weakest, abnormal_from) - _NORMAL_MARGIN
    limits = {"abnormal_from": abnormal_from, "normal_below": normal_below}
    return description.limits.model_copy(
        update={name: round(float(special.expit(logit)), 4) for name, logit in limits.items()}
    )
