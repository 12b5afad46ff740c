"""The papers' measures, with 95% intervals. Cancer is the positive class everywhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

_RESAMPLES = 2000


def segmentation_measures(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From true positives, false positives, false negatives and true negatives on the last axis.

    RVD is the papers' form, predicted area / true area − 1. A measure with nothing to divide by is NaN,
    except that predicting nothing has a precision of 0.
    """
    hit, alarm, miss, clear = np.moveaxis(counts.astype(float), -1, 0)
    with np.errstate(all="ignore"):
        return {
            "dice": 2 * hit / (2 * hit + alarm + miss),
            "iou": hit / (hit + alarm + miss),
            "precision": hit / np.maximum(hit + alarm, 1),
            "recall": hit / (hit + miss),
            "specificity": clear / (clear + alarm),
            "rvd": np.where(hit + miss > 0, (hit + alarm) / (hit + miss) - 1, np.nan),
            "accuracy": (hit + clear) / (hit + alarm + miss + clear),
        }


def classification_measures(truth: np.ndarray, called: np.ndarray) -> dict[str, float | None]:
    counts = [
        (truth & called).sum(),
        (~truth & called).sum(),
        (truth & ~called).sum(),
        (~truth & ~called).sum(),
    ]
    found = segmentation_measures(np.array(counts))
    names = {
        "accuracy": "accuracy",
        "sensitivity": "recall",
        "specificity": "specificity",
        "precision": "precision",
        "f1": "dice",
    }
    return {name: rounded(found[key]) for name, key in names.items()}


def mean_by_case(values: np.ndarray, cases: Sequence[str]) -> dict[str, Any]:
    """The mean over images. The interval resamples whole cases, since fields of one slide are alike."""
    known = np.isfinite(values)
    _, case = np.unique(np.array(cases)[known], return_inverse=True)
    sums, sizes = np.bincount(case, values[known]), np.bincount(case)
    if len(sums) < 2:
        return {"value": rounded(sums[0] / sizes[0]) if len(sums) else None, "interval": None}
    drawn = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    interval = np.quantile(sums[drawn].sum(1) / sizes[drawn].sum(1), (0.025, 0.975))
    return {"value": rounded(sums.sum() / sizes.sum()), "interval": [rounded(end) for end in interval]}


def share(flags: Sequence[bool]) -> dict[str, Any]:
    """With Wilson's interval, which takes the images as independent."""
    count, total = int(sum(flags)), len(flags)
    if not total:
        return {"count": 0, "of": 0, "value": None, "interval": None}
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return {
        "count": count,
        "of": total,
        "value": rounded(count / total),
        "interval": [rounded(end) for end in interval],
    }


def rounded(value: Any) -> float | None:
    """JSON has no NaN."""
    return round(float(value), 4) if np.isfinite(value) else None
