"""Check every row before any work starts, and split by case where no split is given."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_hcrf.errors import ExchangeError, HcrfError
from napari_hcrf.exchange.datasets import list_dataset
from napari_hcrf.exchange.datasets.entry import LABELS, Split
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.data.truth import read_mask
from napari_hcrf_training.errors import DataError

_SPLIT_CYCLE: tuple[Split, ...] = ("train", "val", "test", "train", "train")


def load_items(
    folders: Sequence[Path], mpp: float | None = None, other_labels: Sequence[str] | None = None
) -> list[Item]:
    """The checked items, each in a split."""
    return _with_splits(checked_items(folders, mpp, other_labels))


def checked_items(
    folders: Sequence[Path], mpp: float | None, other_labels: Sequence[str] | None
) -> list[Item]:
    """Every image of the data sets, with its size and pixel size.

    `mpp` stands in where neither the index nor the file has one. Labels besides the known ones and
    `other_labels` are faults, unless that is None.
    """
    faults: list[str] = []
    items = []
    names = [folder.resolve().name for folder in folders]
    for folder, name in zip(folders, names, strict=True):
        for item in _listed(folder, name if names.count(name) == 1 else str(folder), faults):
            try:
                if other_labels is not None and item.label not in (*LABELS.values(), *other_labels):
                    raise DataError(
                        f"the label must be abnormal, normal, dysplasia or unsure, not {item.label!r}."
                    )
                items.append(_measured(item, mpp))
            except HcrfError as error:
                faults.append(f"{item.where}: {error}")
    faults += _leaks(items)
    if faults:
        raise DataError("\n".join([f"The data has {len(faults)} fault{'s' * (len(faults) > 1)}:", *faults]))
    return items


def load_split(folders: Sequence[Path], split: Split, mpp: float | None = None) -> list[Item]:
    items = [item for item in load_items(folders, mpp) if item.split == split]
    if not items:
        raise DataError(f"The data has no image in the {split} split.")
    return items


def require_both_classes(items: Sequence[Item], split: Split) -> None:
    present = {item.label for item in items if item.split == split}
    if missing := [label for label in ("abnormal", "normal") if label not in present]:
        raise DataError(f"The {split} split has no {' and no '.join(missing)} image; it needs both classes.")


def _listed(folder: Path, source: str, faults: list[str]) -> list[Item]:
    try:
        return [Item(**vars(entry)) for entry in list_dataset(folder, source, faults)]
    except ExchangeError as error:
        raise DataError(str(error)) from error


def _measured(item: Item, mpp: float | None) -> Item:
    with item.open() as slide:
        spacing = slide.spacing_um or ((mpp, mpp) if mpp else None)
        if spacing is None:
            raise DataError(f"{item.image.name} has no pixel size. Fill in the mpp column, or give --mpp.")
        area_mm2 = math.prod(slide.shape) * math.prod(spacing) / 1e6
        item = replace(
            item, mpp=item.mpp if slide.spacing_um else mpp, area_mm2=area_mm2, coarsest_mpp=max(spacing)
        )
    if item.mask:
        with item.open() as slide:  # now at its pixel size
            read_mask(item, slide)
    return item


def _leaks(items: Sequence[Item]) -> list[str]:
    """A case or an image on both sides of a split would flatter every measure."""
    by_name: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        by_name[f"the image {item.image.resolve()}"].append(item)
        if item.case:
            by_name[f"the case {item.case} of {item.source}"].append(item)
    faults = []
    for name, rows in by_name.items():
        splits = {row.split: row.where for row in reversed(rows) if row.split}
        if len(splits) > 1:
            places = " and ".join(f"{split} ({where})" for split, where in sorted(splits.items()))
            faults.append(f"{name[0].upper()}{name[1:]} is in {places}.")
        elif name.startswith("the image") and len(rows) > 1:
            faults.append(f"{rows[1].where}: {name} is listed twice.")
    return faults


def _with_splits(items: Sequence[Item]) -> list[Item]:
    """Three in five cases train, one validates and one tests, within each source and class."""
    splits = {item.group: item.split for item in items if item.split}
    abnormal = {item.group for item in items if item.label == "abnormal"}
    open_cases = defaultdict(set)
    for item in items:
        if item.group not in splits:
            open_cases[item.source, item.group in abnormal].add(item.group)
    for cases in open_cases.values():
        for place, case in enumerate(random.Random(0).sample(sorted(cases), len(cases))):
            splits[case] = _SPLIT_CYCLE[place % len(_SPLIT_CYCLE)]
    return [replace(item, split=splits[item.group]) for item in items]
