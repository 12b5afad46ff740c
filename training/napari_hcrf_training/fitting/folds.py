"""Deal the cases of train and val into the folds of a cross-validation."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from napari_hcrf_training.data.item import Item


def folds_of(items: Sequence[Item], count: int, seed: int) -> list[list[Item]]:
    """For each fold, all the items: its own cases as `val`, and the rest as `train`.

    Each source's classes are spread evenly. A source that has no `val` image is never held out: it is for
    training only, as a set of augmented copies must be.
    """
    judged = {item.source for item in items if item.split == "val"}
    abnormal = {item.group for item in items if item.label == "abnormal"}
    cases = defaultdict(set)
    for item in items:
        if item.source in judged:
            cases[item.source, item.group in abnormal].add(item.group)
    fold_of = {
        case: place % count
        for group in cases.values()
        for place, case in enumerate(random.Random(seed).sample(sorted(group), len(group)))
    }
    return [
        [replace(item, split="val" if fold_of.get(item.group) == fold else "train") for item in items]
        for fold in range(count)
    ]
