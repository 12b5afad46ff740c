"""Write a mask image like another: the same kind of file, size and values."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps

from napari_hcrf.exchange.datasets.masks import REVIEWED_GREYS
from napari_hcrf.exchange.formats import is_tiff
from napari_hcrf.exchange.importing.mask_file import Windows, open_mask
from napari_hcrf.exchange.relabelling.old_mask import OldMask
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.review.draft import ReadMarks
from napari_hcrf.store.stamps import Mark

_LARGEST_FLAT_PX = 64_000_000
"""A new mask of a larger image is a tiled TIFF."""
_TILE_PX = 512
_SAMPLES = 4096


class MaskImages:
    """The format of a mask image. Without one to copy, it is 0 and 255 at the image's size."""

    def __init__(self, like: OldMask | None) -> None:
        self.values: dict[Mark, Any] = {Mark.NONE: 0}
        """The stored pixel of each class that the format can hold."""
        self._like, self._path = like, like.entry.mask if like else None
        self._step: Pair = 1.0, 1.0
        self._pixel = np.zeros((), np.uint8)
        if like is None:
            self.values[Mark.TUMOUR] = 255
        else:
            self._learn(like)

    def shape_for(self, image: Shape) -> Shape:
        return max(round(image[0] / self._step[0]), 1), max(round(image[1] / self._step[1]), 1)

    def step_for(self, image: Shape) -> Pair:
        rows, columns = self.shape_for(image)
        return image[0] / rows, image[1] / columns

    def suffix_for(self, old: OldMask) -> str:
        like = self._path or Path("mask.png")
        is_large = old is not self._like and Box.of(self.shape_for(old.slide.shape)).area > _LARGEST_FLAT_PX
        return ".tif" if is_large and not is_tiff(like) else like.suffix

    def held(self, marks: np.ndarray) -> np.ndarray:
        """The marks as they will be read back: a class that the format lacks is background."""
        return marks * np.isin(marks, list(self.values))

    def borrow_tumour(self, other: "MaskImages | None") -> None:
        """Give a mask that shows no tumour a value for it: another's of its kind, or else the brightest."""
        if Mark.TUMOUR in self.values:
            return
        if other is not None and other._kind == self._kind and Mark.TUMOUR in other.values:
            self.values[Mark.TUMOUR] = other.values[Mark.TUMOUR]
        else:
            self.values[Mark.TUMOUR] = 65535 if self._pixel.dtype == np.uint16 else 255

    def write(self, path: Path, old: OldMask, new: ReadMarks) -> None:
        """Pixels whose class stays keep their value, so two grades of tumour remain two."""
        shape = self.shape_for(old.slide.shape)
        windows = self._changed(old, new, shape)
        if is_tiff(path) and (options := self._tiff_options(old is self._like)).get("tile"):
            tiles = (pixels for _, pixels in windows)
            tifffile.imwrite(path, tiles, shape=shape + self._pixel.shape, dtype=self._pixel.dtype, **options)
            return
        whole = np.zeros(shape + self._pixel.shape, self._pixel.dtype)
        for box, pixels in windows:
            whole[box.slices] = pixels
        if is_tiff(path):
            tifffile.imwrite(path, whole, **options)
        else:
            self._write_picture(path, whole)

    @property
    def _kind(self) -> tuple:
        return self._pixel.dtype, self._pixel.shape

    def _learn(self, like: OldMask) -> None:
        """A class is written with its commonest value, and the background with 0 if it has any."""
        counts: dict[Mark, Counter] = defaultdict(Counter)
        with self._stored() as (shape, windows):
            self._step = like.slide.shape[0] / shape[0], like.slide.shape[1] / shape[1]
            for box, pixels in windows:
                self._pixel = np.zeros(pixels.shape[2:], pixels.dtype)
                marks = like.marks(box, self._step)[: len(pixels), : pixels.shape[1]]
                for mark in np.flatnonzero(np.bincount(marks.ravel())).tolist():
                    found = pixels[marks == mark]
                    values, times = np.unique(
                        found[:: len(found) // _SAMPLES + 1], axis=0, return_counts=True
                    )
                    for value, count in zip(values, times * len(found) / times.sum(), strict=True):
                        counts[Mark(mark)][tuple(value.ravel().tolist())] += count
        for mark, seen in counts.items():
            best = max(seen, key=lambda value: (mark == Mark.NONE and not any(value[:3]), seen[value]))
            self.values[mark] = np.reshape(best, self._pixel.shape)
        if like.entry.reviewed:
            self.values.setdefault(Mark.BENIGN, 0)
            if self._kind == (np.uint8, ()) and like.classes.items() <= REVIEWED_GREYS.items():
                self.values = {mark: int(grey) for grey, mark in REVIEWED_GREYS.items()} | {
                    mark: value for mark, value in self.values.items() if mark in counts
                }

    def _changed(self, old: OldMask, new: ReadMarks, shape: Shape) -> Windows:
        step = self.step_for(old.slide.shape)
        if old is self._like:
            with self._stored() as (_, windows):
                for box, pixels in windows:
                    yield box, self._painted(pixels, old.marks(box, step), self.held(new(box, step)))
            return
        background = Mark.BENIGN if self._like and self._like.entry.reviewed else Mark.NONE
        rest = self.values[Mark.NONE if old.entry.reviewed else background]
        for box in Box.of(shape).tiles(_TILE_PX):
            marks = self.held(new(box, step))
            yield box, self._painted(np.full_like(self._pixel, rest), np.zeros_like(marks), marks)

    def _painted(self, pixels: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        pixels = np.broadcast_to(pixels, after.shape + self._pixel.shape).copy()
        changed = before != after
        for mark, value in self.values.items():
            pixels[changed & (after == mark.value)] = value
        return pixels

    @contextmanager
    def _stored(self) -> Iterator[tuple[Shape, Windows]]:
        """The pixels as the file holds them, so a palette's indices and not its colours."""
        assert self._path is not None
        if is_tiff(self._path):
            with open_mask(self._path) as file:
                yield file.shape, file.windows
        else:
            with Image.open(self._path) as image:
                pixels = np.asarray(ImageOps.exif_transpose(image))
            whole = Box.of(pixels.shape)
            yield whole.shape, ((box, pixels[box.slices]) for box in whole.tiles(4 * _TILE_PX))

    def _tiff_options(self, is_own: bool) -> dict[str, Any]:
        options: dict[str, Any] = {"compression": "zlib", "metadata": None, "tile": (_TILE_PX, _TILE_PX)}
        if self._path is not None and is_tiff(self._path):
            with tifffile.TiffFile(self._path) as tiff:
                page = tiff.pages.first
                options |= {
                    "photometric": page.photometric,
                    "colormap": page.colormap,
                    "bigtiff": tiff.is_bigtiff,
                }
                options["compression"] = "zlib" if page.compression != 1 and page.dtype != bool else None
                if not page.is_tiled:
                    options["tile"] = None
                elif is_own:  # Its windows are then its tiles.
                    options["tile"] = page.tilelength, page.tilewidth
        return options

    def _write_picture(self, path: Path, pixels: np.ndarray) -> None:
        picture, options = Image.fromarray(pixels), {}
        if self._path is not None:
            with Image.open(self._path) as like:
                if like.mode == "P":
                    picture.putpalette(_filled_palette(like))
                options = {name: like.info[name] for name in ("transparency", "dpi") if name in like.info}
        picture.save(path, quality=100, subsampling=0, **options)


def _filled_palette(like: Image.Image) -> list[int]:
    """White for the indices that it lacks, as tumour may have been given one of those."""
    palette = like.getpalette() or []
    return palette + [255] * (768 - len(palette))
