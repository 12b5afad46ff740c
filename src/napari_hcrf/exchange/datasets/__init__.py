"""List a data set's images, with their labels, masks, cases, splits and pixel sizes. No image is opened."""

from contextlib import suppress
from pathlib import Path

from napari_hcrf.errors import ExchangeError, SlideError
from napari_hcrf.exchange.datasets.entry import Entry
from napari_hcrf.exchange.datasets.folders import has_class_folders, read_folders
from napari_hcrf.exchange.datasets.index import INDEX, read_index
from napari_hcrf.slides.opening import find_slides


def is_dataset(folder: Path) -> bool:
    """Whether a folder is laid out as a data set. One with slides of its own needs an index."""
    if (folder / INDEX).is_file():
        with suppress(ExchangeError):
            return bool(read_index(folder, "", []))
    with suppress(OSError, SlideError):
        return not find_slides(folder) and has_class_folders(folder)
    return False


def list_dataset(folder: Path, source: str, faults: list[str]) -> list[Entry]:
    """The entries that could be read, named as from `source`. A sentence for each other goes in `faults`."""
    if not folder.is_dir():
        raise ExchangeError(f"{folder} is not a folder.")
    if (folder / INDEX).is_file():
        return read_index(folder, source, faults)
    return read_folders(folder, source, faults)
