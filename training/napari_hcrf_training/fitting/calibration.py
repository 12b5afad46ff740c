"""Choose the attention's thresholds, the score's calibration and the verdict's limits on held-out images."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from napari_hcrf.engine.tally import Tally
from napari_hcrf.hcrf.parameters import Calibration, Limits
from napari_hcrf.models.description import Description, Detector
from napari_hcrf.models.roles import SIGNET
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation.measures import segmentation_measures
from napari_hcrf_training.observe import Observation, tally_of
from napari_hcrf_training.recipe import Recipe

_THRESHOLDS = np.arange(10, 91, 2) / 100
_SHRINKAGE = 0.002
_HOPELESS = 0.1
"""A floor under each image's likelihood, so that a few that are wholly wrong do not flatten a line."""
_CANDIDATES = 40
_ENOUGH_SLIDES = 10
_ABNORMAL_MARGIN = 1.5
"""In log odds. It is wide, as a few validation cases do not show how weak a cancer can score."""
_NORMAL_MARGIN = 3.0

Ballots = list[tuple[Item, Tally]]


def choose_threshold(observations: Sequence[Observation], recipe: Recipe) -> float:
    """The best mean Dice among the thresholds that reach the recipe's recall, or else the lowest."""
    measures = [
        segmentation_measures(np.array([each.confusion(threshold) for each in observations]))
        for threshold in _THRESHOLDS
    ]
    dice, recall = (np.array([np.nanmean(each[name]) for each in measures]) for name in ("dice", "recall"))
    return float(_THRESHOLDS[np.where(recall >= recipe.min_recall, dice, -_THRESHOLDS).argmax()])


def with_lines(description: Description, recipe: Recipe, observations: Sequence[Observation]) -> Description:
    """With a line fitted for each detector. One for coarse images keeps its own if there are none."""
    tallies, names, scales = _ballots(observations), [scale.name for scale in description.scales], []
    for count, scale in enumerate(description.scales, 1):
        lines = {}
        for detector in description.detectors(names[:count]):
            if list(detector.weights)[-1] != scale.name:
                continue
            job = _its_job(detector, recipe, tallies)
            if len({item.label for item, _ in job}) == 2:
                lines["signet_calibration" if detector.head == SIGNET else "calibration"] = _fit_line(
                    detector, job, recipe.sensitivity
                )
            elif detector in description.detectors(names):
                raise DataError(f"The held-out images need both classes for {detector.name}.")
        scales.append(scale.model_copy(update=lines))
    return description.model_copy(update={"scales": tuple(scales)})


def with_limits(description: Description, recipe: Recipe, observations: Sequence[Observation]) -> Description:
    """With its limits chosen, and those of each scale that is the finest for images of both classes."""
    observations, tallies = (
        [each for each in observations if each.found.summary.scales],
        _ballots(observations),
    )
    scales = [scale.model_copy(update={"limits": None}) for scale in description.scales]
    for number, scale in enumerate(scales):
        own = [pair for pair in tallies if pair[1].layout.scales[-1] == scale.name]
        if len(scales) > 1 and {item.label for item, _ in own} == {"abnormal", "normal"}:
            slides = [each for each in observations if each.found.summary.scales[-1] == scale.name]
            fitted = {
                "limits": _choose_limits(description, recipe, own),
                "threshold": _threshold_for_slides(slides, recipe),
            }
            scales[number] = scale.model_copy(update=fitted)
    return description.model_copy(
        update={"scales": tuple(scales), "limits": _choose_limits(description, recipe, tallies)}
    )


def _ballots(observations: Sequence[Observation]) -> Ballots:
    tallies = ((each.item, tally_of(each.found)) for each in observations if each.found.summary.scales)
    return [(item, tally) for item, tally in tallies if tally.votes.any()]


def _threshold_for_slides(observations: Sequence[Observation], recipe: Recipe) -> float | None:
    """The lowest at which the median benign slide keeps within `flagged_share`; None with too few slides."""
    slides = [each for each in observations if each.item.is_slide and each.item.label == "normal"]
    if len(slides := [each for each in slides if each.found.tissue_area_mm2]) < _ENOUGH_SLIDES:
        return None
    medians = np.median(
        [[each.flagged_share(threshold) for threshold in _THRESHOLDS] for each in slides], axis=0
    )
    return float(min(_THRESHOLDS[medians <= recipe.flagged_share], default=_THRESHOLDS[-1]))


def _its_job(detector: Detector, recipe: Recipe, tallies: Ballots) -> Ballots:
    """What a detector must get right: benign images, and the cancers that it is the finest to learn from."""
    finest = list(detector.weights)[-1]

    def is_own(item: Item, tally: Tally) -> bool:
        learners = [name for name in tally.layout.scales if recipe.schedules[name].uses(item)]
        return learners[-1:] == [finest] and (detector.head != SIGNET or item.kind == "signet")

    seen = [pair for pair in tallies if detector.name in pair[1].layout.detectors]
    cancers = [pair for pair in seen if pair[0].label == "abnormal"]
    return [pair for pair in seen if pair[0].label == "normal"] + (
        [pair for pair in cancers if is_own(*pair)] or cancers
    )


def _fit_line(detector: Detector, tallies: Ballots, sensitivity: float) -> Calibration:
    """Logistic regression on each image's worst field, in which the classes count equally.

    Where benign slides are too few to set limits, it is raised until this share of cancers reach even odds.
    """
    groups = [(item.label == "abnormal", item.source) for item, _ in tallies]
    sizes = Counter(groups)
    evidence = np.array([_candidates(tally, detector) for _, tally in tallies])
    truth = np.array([is_cancer for is_cancer, _ in groups])
    weight = np.array([sizes[group] ** -0.5 for group in groups])
    weight /= np.where(truth, weight[truth].sum(), weight[~truth].sum()) * 2

    def cost(line: np.ndarray) -> float:
        margins = np.where(truth, 1, -1) * ((evidence @ line[:3]).max(1) + line[3])
        likelihoods = _HOPELESS + (1 - _HOPELESS) * special.expit(margins)
        return float(-weight @ np.log(likelihoods) + _SHRINKAGE * line[:3] @ line[:3])

    line = optimize.minimize(cost, (1, 1, 1, -5), bounds=[(0, None)] * 3 + [(None, None)]).x
    if sum(item.is_slide and item.label == "normal" for item, _ in tallies) < _ENOUGH_SLIDES:
        weak = np.quantile((evidence[truth] @ line[:3]).max(1), 1 - sensitivity)
        line[3] = max(line[3], -weak)
    line = line.round(4)
    return Calibration(focus=line[0], cpel=line[1], attention=line[2], intercept=line[3])


def _candidates(tally: Tally, detector: Detector) -> np.ndarray:
    """(fields, 3) evidence of those fields that some line could make the worst."""
    evidence = tally.evidence()[:, tally.layout.detectors.index(detector.name)].flatten(1).numpy()
    ranked = np.argsort(-(np.eye(3) + 0.1) @ evidence)
    return evidence.T[ranked.take(range(_CANDIDATES), axis=1, mode="wrap").ravel()]


def _choose_limits(description: Description, recipe: Recipe, tallies: Ballots) -> Limits:
    """With enough benign slides, the lowest limits that keep to the recipe's shares of them.

    Otherwise from the cancers: `normal` starts well under the weakest, and never above even odds.
    """
    logits = special.logit([tally.score(description) or 0.0 for _, tally in tallies]).clip(-12, 12)
    slides = logits[[item.label == "normal" and item.is_slide for item, _ in tallies]]
    if len(slides) >= _ENOUGH_SLIDES:
        normal_below, abnormal_from = np.quantile(slides, (recipe.cleared_share, 1 - recipe.alarm_share))
    else:
        cancers = logits[[item.label == "abnormal" for item, _ in tallies]]
        weak, weakest = np.quantile(cancers, (1 - recipe.sensitivity, (1 - recipe.sensitivity) / 10))
        abnormal_from = np.clip(weak - _ABNORMAL_MARGIN, 0, 2)
        normal_below = min(weakest, abnormal_from) - _NORMAL_MARGIN
    limits = {"abnormal_from": abnormal_from, "normal_below": normal_below}
    return description.limits.model_copy(
        update={name: round(float(special.expit(logit)), 4) for name, logit in limits.items()}
    )
