"""List a data set's images, with their labels, masks, cases, splits and pixel sizes. No image is opened."""

from pathlib import Path

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import Entry
from napari_hcrf.exchange.datasets.folders import read_folders
from napari_hcrf.exchange.datasets.index import read_index


def list_dataset(folder: Path, source: str, faults: list[str]) -> list[Entry]:
    """The entries that could be read, named as from `source`. A sentence for each other goes in `faults`."""
    if not folder.is_dir():
        raise ExchangeError(f"{folder} is not a folder.")
    if (folder / "index.csv").is_file():
        return read_index(folder, source, faults)
    return read_folders(folder, source, faults)
