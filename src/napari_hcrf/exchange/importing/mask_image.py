"""A mask image as corrections: its values are classes, and it is stretched over the slide."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.export.picture import SOFTWARE
from napari_hcrf.exchange.importing.mask_file import open_mask
from napari_hcrf.exchange.importing.outline import Placement, UnusableError
from napari_hcrf.geometry import Box, uniform_value
from napari_hcrf.progress import OnProgress
from napari_hcrf.review.known import UNKNOWN
from napari_hcrf.store.stamps import Mark, Stamp

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")

_MOST_CLASSES = 32
_NEARLY_WHITE = set(range(240, 256))
_COLOUR = 1 << 40
"""Added to a packed RGB value, to tell it from any grey."""


class MaskImage:
    def __init__(self, path: Path, placement: Placement, progress: OnProgress) -> None:
        self._path, self._placement = path, placement
        found: set[int] = set()
        brightness = np.zeros(256)
        for box, pixels in self._windows(progress):
            if len(found) <= _MOST_CLASSES:
                found |= _distinct(_values(pixels))
            sampled = _brightness(pixels[::4, ::4]).ravel()
            brightness += np.bincount(sampled, minlength=256) * (box.area / sampled.size)
        # Compression and smooth resizing blur a mask's edges, but leave the rest black or bright.
        self._soft = len(found) > _MOST_CLASSES or len(found & _NEARLY_WHITE) > 1
        dark, bright = brightness[:32].sum() / brightness.sum(), brightness[-32:].sum() / brightness.sum()
        if self._soft and not (dark > 0.02 and bright > 0 and dark + bright > 0.8):
            raise ExchangeError(f"{path.name} is not a mask: it has too many different values.")
        self._labels = {_label(value): value for value in ([0, 255] if self._soft else sorted(found))}
        drawn = [value for value in self._labels.values() if value not in (0, UNKNOWN)]
        self.is_empty = not drawn and (self._predicted or UNKNOWN not in found)
        self.defaults = {
            label: Mark.TUMOUR if drawn == [value] else Mark.NONE for label, value in self._labels.items()
        }
        self.predicted = set(self._labels) if self._predicted else set()
        self.remark = ""

    def stamps(self, marks: Mapping[str, Mark], progress: OnProgress) -> Iterator[Stamp]:
        chosen = {self._labels[label]: mark for label, mark in marks.items() if mark}
        if self._predicted:
            chosen = {value: Mark.MODEL_TUMOUR for value, mark in chosen.items() if mark == Mark.TUMOUR}
        for box, pixels in self._windows(progress):
            values = (_brightness(pixels) > 127) * np.uint8(255) if self._soft else _values(pixels)
            if (only := uniform_value(values)) is None or only in chosen:
                stamp = np.zeros(box.shape, np.uint8)
                for value, mark in chosen.items():
                    stamp += (values == value) * np.uint8(mark)
                yield Stamp.over(box, self._step, stamp)

    def _windows(self, progress: OnProgress) -> Iterator[tuple[Box, np.ndarray]]:
        with open_mask(self._path) as ((rows, columns), description, windows):
            slide_rows, slide_columns = self._placement.shape
            if rows > slide_rows or columns > slide_columns or not self._placement.fits((rows, columns)):
                raise UnusableError(
                    f"is {columns} × {rows} px, which is not this slide's {slide_columns} × {slide_rows} px "
                    "or a smaller copy of it"
                )
            self._step = slide_rows / rows, slide_columns / columns
            self._predicted = SOFTWARE in description
            if self._predicted and " mask. " not in description:
                raise UnusableError("is an exported picture, but not a mask")
            for box, pixels in windows:
                progress(box.top / rows)
                yield box, pixels


def _values(pixels: np.ndarray) -> np.ndarray:
    """One integer for each grey or colour. What is transparent is 0."""
    if pixels.dtype.kind == "f":
        pixels = (np.nan_to_num(pixels).clip(0, 255) + 0.5).astype(np.uint8)
    if pixels.ndim == 2:
        return pixels * np.uint8(255) if pixels.dtype == bool else pixels
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    is_grey = (pixels[..., 0] == pixels[..., -1]) & (pixels[..., 0] == pixels[..., pixels.shape[2] // 2])
    if is_grey.all():
        return pixels[..., 0]
    return np.where(is_grey, pixels[..., 0], pixels.astype(np.int64) @ (1 << 16, 1 << 8, 1) + _COLOUR)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    values = pixels[..., :3].max(axis=2) if pixels.shape[2:] == (3,) else _values(pixels)
    return values if values.dtype == np.uint8 else values.clip(0, 255).astype(np.uint8)


def _distinct(values: np.ndarray) -> set[int]:
    """Masks are mostly runs, so only the pixels that differ from the one before need sorting."""
    flat = values.ravel()
    return {int(flat[0]), *np.unique(flat[1:][flat[1:] != flat[:-1]])[: _MOST_CLASSES + 1].tolist()}


def _label(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)
