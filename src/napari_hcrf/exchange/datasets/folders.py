"""Read the papers' layout of a data set, which has no index."""

from pathlib import Path

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import Entry
from napari_hcrf.exchange.datasets.index import LABELS
from napari_hcrf.exchange.importing.outlines import OUTLINE_SUFFIXES
from napari_hcrf.slides.opening import find_slides

_MASK_FOLDERS = ("mask", "label", "gt", "annotation", "svg", "outline")


def read_folders(folder: Path, source: str) -> list[Entry]:
    """Folders named for their class, with masks or outlines of the same name in a folder named for those."""
    folders = [path for path in sorted(folder.rglob("*")) if path.is_dir()]
    mask_folders = [
        path for path in folders if any(word.startswith(_MASK_FOLDERS) for word in _words(path.name))
    ]
    masks = {path.stem: path for path in sorted(folder.rglob("*")) if path.suffix.lower() in OUTLINE_SUFFIXES}
    masks |= {path.stem: path for each in mask_folders for path in find_slides(each)}
    entries = {}
    for each in folders:
        label = _folder_label(each.name)
        for image in find_slides(each) if label else []:
            if not any(parent in mask_folders for parent in image.parents):
                mask = masks.get(image.stem) if label == "abnormal" else None
                entries[image] = Entry(image, label, source, str(image), mask)
    if not entries:
        raise ExchangeError(f"{folder} has no index.csv, and no folders of cancer and normal images.")
    return list(entries.values())


def _folder_label(name: str) -> str:
    words = _words(name)
    label = next((LABELS[word] for word in words if word in LABELS), "")
    return "normal" if label == "abnormal" and {"non", "no", "not"} & set(words) else label


def _words(name: str) -> list[str]:
    return name.lower().replace("_", " ").replace("-", " ").split()
