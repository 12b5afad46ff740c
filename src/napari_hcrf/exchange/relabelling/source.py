"""The data set that is being relabelled, which is only ever read."""

import hashlib
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from napari_hcrf.errors import ExchangeError, HcrfError
from napari_hcrf.exchange.datasets import list_dataset
from napari_hcrf.exchange.datasets.entry import LABELS, Entry
from napari_hcrf.exchange.datasets.folders import is_aside
from napari_hcrf.exchange.datasets.index import INDEX, IndexText
from napari_hcrf.exchange.relabelling.old_mask import OldMask
from napari_hcrf.settings import Settings
from napari_hcrf.slides.formats import parts_of

_MOST_FAULTS = 20


class Source:
    """`settings` have the pixel size of images for which neither the index nor the file gives one."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder.resolve(), replace(settings, force_mpp=False)
        faults: list[str] = []
        self.entries: dict[str, Entry] = {}
        """By `name_of` their image."""
        for entry in list_dataset(self.folder, self.folder.name, faults):
            faults += [
                f"{entry.where}: {path} does not exist." for path in _files(entry) if not path.exists()
            ]
            if self.entries.setdefault(self.name_of(entry.image), entry) is not entry:
                faults.append(f"{entry.where}: the image is listed twice.")
        if faults:
            count = f"{folder} has {len(faults)} fault{'s' * (len(faults) > 1)}:"
            raise ExchangeError("\n".join([count, *faults[:_MOST_FAULTS]]))
        if not self.entries:
            raise ExchangeError(f"{folder} lists no images.")
        self.index = IndexText(self.folder) if (self.folder / INDEX).is_file() else None

    def name_of(self, path: Path | None) -> str:
        """Where a file goes in the copy. One that lies outside the data set's folder is taken in."""
        if path is None:
            return ""
        path = Path(os.path.normpath(path))
        if path.is_relative_to(self.folder):
            return path.relative_to(self.folder).as_posix()
        parent = os.fsencode(
            os.path.relpath(path.parent, self.folder) if path.anchor == self.folder.anchor else path.parent
        )
        return f"outside/{hashlib.sha256(parent).hexdigest()[:8]}/{path.name}"

    def files(self) -> dict[str, Path]:
        """Every file to copy, by its name in the copy."""
        found = {self.name_of(path): path for path in self.folder.rglob("*")}
        found = {name: path for name, path in found.items() if not is_aside(Path(name))}
        for entry in self.entries.values():
            for path in (*_files(entry), *parts_of(entry.image)):
                name = self.name_of(path)
                found[name] = path
                found |= {f"{name}/{each.relative_to(path).as_posix()}": each for each in path.rglob("*")}
        return {name: path for name, path in found.items() if path.is_file()}

    def settings_for(self, name: str) -> Settings:
        """Settings that classify an image at the data set's own pixel size."""
        given, mpp = self.settings, self.entries[name].mpp
        if mpp is None:
            return given
        return replace(given, mpp=mpp, magnification=None, force_mpp=True)

    def open(self, name: str) -> OldMask:
        return OldMask(self.entries[name], self.entries[name].open().scaled(self.settings))

    @cached_property
    def example(self) -> OldMask | None:
        """The first mask that shows tumour, whose format an image with none is given."""
        for name, entry in self.entries.items():
            with suppress(HcrfError):
                if entry.mask and (old := self.open(name)).has_tumour:
                    return old
        return None

    @cached_property
    def label_without_tumour(self) -> str:
        """Normal, unless the data set has words of its own in place of that.

        Its masks may then mark one kind of tumour, and an image without that kind need not be normal.
        """
        labels = {entry.label for entry in self.entries.values()}
        own = labels - set(LABELS.values())
        if "normal" in labels or not own:
            return "normal"
        return own.pop() if len(own) == 1 else "unsure"

    @cached_property
    def uses(self) -> Counter[str]:
        """How many images would take a mask of each `key_of` for their own."""
        paths = (entry.mask if self.index else entry.image for entry in self.entries.values())
        return Counter(self.key_of(self.name_of(path)) for path in paths)

    def key_of(self, name: str) -> str:
        return name.casefold() if self.index else Path(name).stem.casefold()


def _files(entry: Entry) -> list[Path]:
    return [entry.image, *filter(None, [entry.mask])]
