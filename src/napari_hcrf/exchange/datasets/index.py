"""Read a data set's index.csv."""

import csv
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import Entry, Split
from napari_hcrf.settings import MPP_RANGE

LABELS = {
    **dict.fromkeys(("abnormal", "cancer", "carcinoma", "malignant", "tumour", "tumor"), "abnormal"),
    **dict.fromkeys(("normal", "benign", "non-cancer", "non_cancer", "noncancer"), "normal"),
}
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
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        start, delimiter, header = _find_header(path, lines)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if any(cell.strip() for cell in cells):
                row = {name: _value(cell) for name, cell in zip(header, cells, strict=False)}
                row["beyond the header"] = "".join(cells[len(header) :]).strip()
                yield f"{path} line {start + 1 + reader.line_num}", row
    except UnicodeError as error:
        raise ExchangeError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise ExchangeError(f"{path} cannot be read: {error}.") from error


def _value(cell: str) -> str:
    """R writes NA for an empty cell."""
    return "" if cell.strip() == "NA" else cell.strip()


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().rstrip(".")


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [name.strip().lower() for name in names]
            if {"image", "label"} <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise ExchangeError(f"{path} has two columns called {twice[0]}.")
                return number, delimiter, header
    raise ExchangeError(f"{path} needs a header such as image,mask,label,case,split,mpp.")


def _entry(folder: Path, source: str, where: str, row: dict[str, str]) -> Entry:
    if row["beyond the header"]:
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
        label=LABELS.get(label, label),
        source=source,
        where=where,
        mask=folder / mask.replace("\\", "/") if mask else None,
        case=row.get("case", "").casefold(),
        split=_SPLITS[split],
        mpp=_mpp(row["mpp"]) if row.get("mpp") else None,
        reviewed=_REVIEWED[reviewed],
    )


def _mpp(text: str) -> float:
    # No pixel size reaches a thousand, so a comma can only be a decimal one.
    try:
        mpp = float(text.replace(",", "."))
    except ValueError:
        mpp = 0.0
    if not MPP_RANGE[0] <= mpp < MPP_RANGE[1]:
        raise ValueError(f"mpp must be a number of µm/px, not {text!r}")
    return mpp
