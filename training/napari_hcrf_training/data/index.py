"""Read a data set's folder: its index.csv, or the papers' layout."""

import csv
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from napari_hcrf.exchange.importing.outlines import OUTLINE_SUFFIXES
from napari_hcrf.settings import MPP_RANGE
from napari_hcrf.slides.opening import find_slides
from napari_hcrf_training.data.item import Item, Split
from napari_hcrf_training.errors import DataError

_LABELS = {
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
_MASK_FOLDERS = ("mask", "label", "gt", "annotation", "svg", "outline")


def read_folder(folder: Path, source: str, faults: list[str]) -> list[Item]:
    """The items that could be read; a sentence for each row that could not is added to `faults`."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder.")
    if not (folder / "index.csv").is_file():
        return _read_layout(folder, source)
    items = []
    for where, row in _rows(folder / "index.csv"):
        try:
            items.append(_item(folder, source, where, row))
        except ValueError as error:
            faults.append(f"{where}: {error}.")
    return items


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
        raise DataError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise DataError(f"{path} cannot be read: {error}.") from error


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
                    raise DataError(f"{path} has two columns called {twice[0]}.")
                return number, delimiter, header
    raise DataError(f"{path} needs a header such as image,mask,label,case,split,mpp.")


def _item(folder: Path, source: str, where: str, row: dict[str, str]) -> Item:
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
    return Item(
        image=folder / row["image"].replace("\\", "/"),
        label=_LABELS.get(label, label),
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


def _read_layout(folder: Path, source: str) -> list[Item]:
    """Folders named for their class, with masks or outlines of the same name in a folder named for those."""
    folders = [path for path in sorted(folder.rglob("*")) if path.is_dir()]
    mask_folders = [
        path for path in folders if any(word.startswith(_MASK_FOLDERS) for word in _words(path.name))
    ]
    masks = {path.stem: path for path in sorted(folder.rglob("*")) if path.suffix.lower() in OUTLINE_SUFFIXES}
    masks |= {path.stem: path for each in mask_folders for path in find_slides(each)}
    items = {}
    for each in folders:
        label = _folder_label(each.name)
        for image in find_slides(each) if label else []:
            if not any(parent in mask_folders for parent in image.parents):
                mask = masks.get(image.stem) if label == "abnormal" else None
                items[image] = Item(image, label, source, str(image), mask)
    if not items:
        raise DataError(f"{folder} has no index.csv, and no folders of cancer and normal images.")
    return list(items.values())


def _folder_label(name: str) -> str:
    words = _words(name)
    label = next((_LABELS[word] for word in words if word in _LABELS), "")
    return "normal" if label == "abnormal" and {"non", "no", "not"} & set(words) else label


def _words(name: str) -> list[str]:
    return name.lower().replace("_", " ").replace("-", " ").split()
