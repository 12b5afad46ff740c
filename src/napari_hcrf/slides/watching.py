"""Notice when the files under an open slide go away or change, and word what goes wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.source import Source, Wrapper

Stamps = list[tuple[int, int]]


def stamps_of(files: Sequence[Path]) -> Stamps:
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]


class Watched(Wrapper):
    def __init__(self, inner: Source, name: str, files: Sequence[Path] = ()) -> None:
        super().__init__(inner)
        self._name, self.files, self._closed = name, files, False
        self.stamps = stamps_of(files)

    def read(self, level: int, box: Box) -> np.ndarray:
        try:
            return self.inner.read(level, box)
        except UnreadableRegionError as error:
            raise UnreadableRegionError(f"{self._name} is damaged: {error}.") from error
        finally:
            # After the read, so that nothing read from a changed file is returned or blamed on damage.
            self._check()

    def close(self) -> None:
        self._closed = bool(self.files)
        super().close()

    def _check(self) -> None:
        if self._closed:
            raise SlideError(f"{self._name} has been closed.")
        try:
            changed = stamps_of(self.files) != self.stamps
        except OSError as error:
            raise SlideError(
                f"{self._name} has been moved, deleted or disconnected. Open it again."
            ) from error
        if changed:
            raise SlideError(f"{self._name} has changed since it was opened. Open it again.")
