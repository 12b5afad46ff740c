"""A mask image as corrections: its values are classes, and it is stretched over the slide."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.export.picture import SOFTWARE
from napari_hcrf.exchange.importing.classes import Marks
from napari_hcrf.exchange.importing.mask_file import MOST_CLASSES, open_mask
from napari_hcrf.exchange.importing.outline import Placement, UnusableError
from napari_hcrf.geometry import Box, between, centres, uniform_value
from napari_hcrf.progress import OnProgress
from napari_hcrf.review.known import CLASS_GREYS, UNKNOWN, Known
from napari_hcrf.store.stamps import Mark, Stamp

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
OVERVIEW = 512, 512
"""The grid, stretched over the slide, on which a mask is judged as a whole."""
_NEITHER_GREYS = {CLASS_GREYS[known]: Mark(known) for known in (Known.DYSPLASIA, Known.UNSURE)}

_OBJECTS = "objects"
_MOST_VALUES = 100_000
_LEAST_GLASS = 0.05
_NEARLY_WHITE = set(range(240, 256))
_COLOUR = 1 << 40
"""Added to a packed RGB value, to tell it from any grey."""


class MaskImage:
    """`glass` gives the slide's glass on the `OVERVIEW`.

    Without it, the slide is a field that was chosen for its tumour, which may well fill it.
    """

    def __init__(
        self, path: Path, placement: Placement, progress: OnProgress, glass: Callable[[], np.ndarray] | None
    ) -> None:
        self._path, self._placement = path, placement
        self._read: Callable[[np.ndarray], np.ndarray] = _values
        self.remark = ""
        overview = self._find_classes(progress)
        self.defaults: dict[str, Mark | None] = {
            label: Mark.NONE if value in (0, UNKNOWN) else None for label, value in self._labels.items()
        }
        drawn = [label for label, mark in self.defaults.items() if mark is None]
        self.predicted = {"255"} if self._is_exported else set()
        self.is_empty = not drawn and (self._is_exported or str(UNKNOWN) not in self._labels)
        if self._is_exported:
            meanings = {255: Mark.TUMOUR, **_NEITHER_GREYS}
            self.defaults |= {label: meanings.get(self._labels[label]) for label in drawn}
        elif not drawn and not self.is_empty:
            self.defaults[str(UNKNOWN)] = None
        elif len(drawn) == 1 and not self.remark and self._labels[drawn[0]] not in _NEITHER_GREYS:
            self.remark = self._inversion(overview == self._labels[drawn[0]], glass)
            if not self.remark:
                self.defaults[drawn[0]] = Mark.TUMOUR
            elif "0" in self.defaults:
                self.defaults["0"] = None
        elif len(drawn) > 2 and 0 < self._labels[drawn[-1]] <= 2 * len(drawn):
            self.remark = f"If its values number objects, {drawn[0]}-{drawn[-1]} names them all."

    def stamps(self, marks: Marks, progress: OnProgress) -> Iterator[Stamp]:
        chosen = {self._labels[label]: mark for label, mark in marks.items() if mark}
        if self._is_exported and chosen.pop(255, None) == Mark.TUMOUR:
            chosen[255] = Mark.MODEL_TUMOUR
        for box, pixels in self._windows(progress):
            values = self._read(pixels)
            if (only := uniform_value(values)) is None or only in chosen:
                stamp = np.zeros(box.shape, np.uint8)
                for value, mark in chosen.items():
                    stamp += (values == value) * np.uint8(mark)
                yield Stamp.over(box, self._step, stamp)

    def _find_classes(self, progress: OnProgress) -> np.ndarray:
        """Choose how pixels are read, name the values that this gives, and return those of the overview."""
        found: set[int] = set()
        brightness, overview, lit = np.zeros(256), np.zeros(OVERVIEW, np.int64), np.zeros(OVERVIEW, bool)
        places = None
        for box, pixels in self._windows(progress):
            if len(found) <= _MOST_VALUES:
                found |= _distinct(_values(pixels))
            if pixels.dtype.kind == "f" and (np.nan_to_num(pixels) % 1).any():
                self.remark = "It holds fractions, as a map of probabilities does."
            sampled = _brightness(pixels[::4, ::4]).ravel()
            brightness += np.bincount(sampled, minlength=256) * (box.area / sampled.size)
            places = places or self._overview_places()
            down, across = between(places[0], box.top, box.bottom), between(places[1], box.left, box.right)
            seen = pixels.take(places[0][down] - box.top, 0, mode="clip")
            if (seen := seen.take(places[1][across] - box.left, 1, mode="clip")).size:
                overview[down, across], lit[down, across] = _values(seen), _brightness(seen) > 127
        if len(found) <= MOST_CLASSES and (len(found) <= 3 or len(found & _NEARLY_WHITE) < 2):
            self._labels = {_label(value): value for value in sorted(found)}
            return overview
        # Compression and smooth resizing blur a mask's edges, but leave the rest black or bright.
        dark, bright = brightness[:32].sum() / brightness.sum(), brightness[-32:].sum() / brightness.sum()
        is_picture = max(found) <= 255 or max(found) == 65535 or max(found) >= _COLOUR
        is_blurred = is_picture and bright > (1 - dark) / 2
        if not is_blurred and max(found) < _COLOUR and _is_numbered(overview):
            self._read = lambda pixels: (_values(pixels) > 0).astype(np.uint8)
            self._labels = {"0": 0, _OBJECTS: 1}
            if max(found) > 2 * len(found) or min(found) < 0:
                self.remark = "Its values may number objects, but do not count up from 1."
            return overview > 0
        if not (is_picture and dark > 0.02 and bright > 0 and dark + bright > 0.8):
            raise ExchangeError(f"{self._path.name} is not a mask: it has too many different values.")
        self._read = lambda pixels: (_brightness(pixels) > 127) * np.uint8(255)
        self._labels = {"0": 0, "255": 255}
        if not is_blurred:
            self.remark = "It holds many greys, as a map of probabilities does. '255' is the brighter half."
        return lit * 255

    def _overview_places(self) -> tuple[np.ndarray, np.ndarray]:
        down, across = np.divide(self._placement.shape, OVERVIEW).tolist()
        return centres(Box.of(OVERVIEW), (down, across), self._step)

    def _inversion(self, drawn: np.ndarray, glass: Callable[[], np.ndarray] | None) -> str:
        """Why what is drawn may be the background; empty if there is no reason to think so."""
        if drawn.mean() < _LEAST_GLASS / 10 or not (glass or self._has_two_backgrounds):
            return ""
        on_glass = glass() if glass else np.zeros(OVERVIEW, bool)
        has_glass = on_glass.mean() >= _LEAST_GLASS
        share = (drawn[on_glass] if has_glass else drawn).mean()
        if share <= (0.1 if self._has_two_backgrounds else 0.5):
            return ""
        return (
            f"It would make {share:.0%} of the {'glass' if has_glass else 'image'} tumour, "
            "so it may be inverted. '0' is its black."
        )

    def _windows(self, progress: OnProgress) -> Iterator[tuple[Box, np.ndarray]]:
        with open_mask(self._path) as file:
            (rows, columns), (slide_rows, slide_columns) = file.shape, self._placement.shape
            if rows > slide_rows or columns > slide_columns or not self._placement.fits((rows, columns)):
                raise UnusableError(
                    f"is {columns} × {rows} px, which is not this slide's {slide_columns} × {slide_rows} px "
                    "or a smaller copy of it"
                )
            self._step = slide_rows / rows, slide_columns / columns
            self._is_exported = SOFTWARE in file.description
            self._has_two_backgrounds = file.has_two_backgrounds
            if self._is_exported and " mask. " not in file.description:
                raise UnusableError("is an exported picture, but not a mask")
            for box, pixels in file.windows:
                progress(box.top / rows)
                yield box, pixels


def _is_numbered(overview: np.ndarray) -> bool:
    """Whether each value keeps to one place. The greys of a photograph, a blur or a heat map lie all over."""
    numbers = np.unique(np.append(overview, 0).clip(0), return_inverse=True)[1][:-1].reshape(overview.shape)
    sizes = np.bincount(numbers.ravel())[1:]
    boxes = np.array([numbers[place].size for place in ndimage.find_objects(numbers)])
    return bool(sizes[sizes >= 0.1 * boxes].sum() >= 0.8 * sizes.sum())


def _values(pixels: np.ndarray) -> np.ndarray:
    """One integer for each grey or colour. What is transparent is 0."""
    if pixels.dtype.kind == "f":
        pixels = (np.nan_to_num(pixels).clip(0, 1 << 30) + 0.5).astype(np.int32)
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
    return {int(flat[0]), *np.unique(flat[1:][flat[1:] != flat[:-1]])[: _MOST_VALUES + 1].tolist()}


def _label(value: int) -> str:
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)
