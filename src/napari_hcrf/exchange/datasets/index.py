"""Read a data set's index.csv."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import Entry, Split, known_label
from napari_hcrf.exchange.importing.classes import CHOICES
from napari_hcrf.exchange.importing.csv_rows import BEYOND, csv_rows
from napari_hcrf.exchange.importing.outline import UnusableError
from napari_hcrf.settings import MPP_RANGE
from napari_hcrf.store.stamps import Mark

_SPLITS: dict[str, Split | None] = {
    "": None,
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
_REVIEWED = {"": False, "no": False, "false": False, "0": False, "yes": True, "true": True, "1": True}


def read_index(folder: Path, source: str, faults: list[str]) -> list[Entry]:
    entries = []
    for where, row in _rows(folder / "index.csv"):
        try:
            entries.append(_entry(folder, source, where, row))
        except ValueError as error:
            faults.append(f"{where}: {error}.")
    return entries


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    try:
        for line, row in csv_rows(path.read_text(encoding="utf-8-sig"), ("image", "label")):
            yield f"{path} line {line}", row
    except UnusableError as error:
        raise ExchangeError(f"{path} {error}.") from error
    except UnicodeError as error:
        raise ExchangeError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    except OSError as error:
        raise ExchangeError(f"{path} cannot be read: {error}.") from error


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().rstrip(".")


def _entry(folder: Path, source: str, where: str, row: dict[str, str]) -> Entry:
    if row[BEYOND]:
        raise ValueError("it has more values than the header has columns")
    for needed in ("image", "label"):
        if not row.get(needed):
            raise ValueError(f"the {needed} is empty")
    label, split, reviewed = (_keyword(row.get(name, "")) for name in ("label", "split", "reviewed"))
    mask = row.get("mask")
    if split not in _SPLITS:
        raise ValueError(f"the split must be train, val or test, not {split!r}")
    if reviewed not in _REVIEWED:
        raise ValueError(f"reviewed must be yes or no, not {reviewed!r}")
    return Entry(
        image=folder / row["image"].replace("\\", "/"),
        label=known_label(label) or label,
        source=source,
        where=where,
        mask=folder / mask.replace("\\", "/") if mask else None,
        case=row.get("case", "").casefold(),
        split=_SPLITS[split],
        mpp=_mpp(row["mpp"]) if row.get("mpp") else None,
        reviewed=_REVIEWED[reviewed],
        classes=_classes(row.get("mask_classes", "")),
    )


def _classes(text: str) -> tuple[tuple[str, Mark], ...]:
    pairs = [each.rpartition("=") for each in text.split(";") if each.strip()]
    if not all(name.strip() and _keyword(word.strip()) in CHOICES for name, _, word in pairs):
        raise ValueError(f"mask_classes must be like G3=tumour; Stroma=skip, not {text!r}")
    return tuple((name.strip(), CHOICES[_keyword(word.strip())]) for name, _, word in pairs)


def _mpp(text: str) -> float:
    # No pixel size reaches a thousand, so a comma can only be a decimal one.
    try:
        mpp = float(text.replace(",", "."))
    except ValueError:
        mpp = 0.0
    if not MPP_RANGE[0] <= mpp < MPP_RANGE[1]:
        raise ValueError(f"mpp must be a number of µm/px, not {text!r}")
    return mpp
