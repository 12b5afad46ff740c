"""A mask's pixels, a window at a time."""

import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageOps

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing.outline import UnusableError
from napari_hcrf.geometry import Box, Shape, uniform_value

MAX_UNTILED_PIXELS = 170_000_000

Windows = Iterator[tuple[Box, np.ndarray]]
"""Pixels are (rows, columns) or (rows, columns, samples). A window of one value may be given as one pixel."""

MOST_CLASSES = 32

_WINDOW_PX = 2048
_READ_BYTES = 8 << 20
_TOO_LARGE = f"has more than {MAX_UNTILED_PIXELS:,} pixels in one piece. Save it as a tiled TIFF"


class MaskFile(NamedTuple):
    shape: Shape
    description: str
    windows: Windows
    has_two_backgrounds: bool = False
    """Whether a palette shows black at another index than 0, so that either may be the background."""


@contextmanager
def open_mask(path: Path) -> Iterator[MaskFile]:
    try:
        with _open_tiff(path) if path.suffix.lower() in (".tif", ".tiff") else _open_picture(path) as opened:
            yield opened
    except Image.DecompressionBombError as error:
        raise ExchangeError(f"{path.name} {_TOO_LARGE}.") from error
    except UnusableError as error:
        raise ExchangeError(f"{path.name} {error}.") from error
    except (
        ArithmeticError,
        LookupError,
        OSError,
        RuntimeError,
        SyntaxError,
        TypeError,
        ValueError,
        struct.error,
        tifffile.TiffFileError,
    ) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or is not the image that its name says"
        raise ExchangeError(f"{path} cannot be read: {reason}.") from error


@contextmanager
def _open_picture(path: Path) -> Iterator[MaskFile]:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(path, formats=("PNG", "JPEG", "BMP"))
    with image:
        if image.width * image.height > MAX_UNTILED_PIXELS:
            raise UnusableError(_TOO_LARGE)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P":
            pixels, has_two_backgrounds = _indexed(image)
        else:
            pixels = np.asarray(image.convert("RGBA") if image.mode in ("PA", "CMYK") else image)
            has_two_backgrounds = False
        description = str(image.info.get("Description", ""))
        yield MaskFile((image.height, image.width), description, _windows(pixels), has_two_backgrounds)


def _indexed(image: Image.Image) -> tuple[np.ndarray, bool]:
    """An indexed picture's colours, or its indices where colours would not tell its classes apart."""
    swatch = image.crop((0, 0, 256, 1))
    swatch.frombytes(bytes(range(256)))
    rgba = np.asarray(swatch.convert("RGBA"))[0]
    shown, indices = rgba[:, :3] * (rgba[:, 3:] > 0), np.asarray(image)
    used = np.flatnonzero(image.histogram())
    is_grey, has_black = not np.ptp(shown[used], axis=1).any(), not shown[used].any(axis=1).all()
    if len(np.unique(shown[used], axis=0)) < len(used) or (len(used) > MOST_CLASSES and not is_grey):
        return indices, False
    if not has_black and (shown[0] == 255).all():  # QuPath shows its background as white.
        shown[0] = 0
    return (shown[:, 0] if is_grey else shown)[indices], bool(used[0] == 0 and shown[0].any() and has_black)


@contextmanager
def _open_tiff(path: Path) -> Iterator[MaskFile]:
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first  # and no series, as an OME description could lead to other files
        if page.axes not in ("YX", "YXS") or page.samplesperpixel > 4:
            raise UnusableError("is not one grey or RGB picture")
        if page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS:  # each such tile states a size of its own
            raise UnusableError("is compressed as a photograph is. Save it with LZW or Deflate")
        if math.prod(page.chunks if page.is_tiled else page.shape) > MAX_UNTILED_PIXELS:
            raise UnusableError(_TOO_LARGE)
        if max(page.databytecounts) > tiff.filehandle.size or len(page.dataoffsets) != math.prod(
            page.chunked
        ):
            raise UnusableError("is cut short or damaged")
        shape = page.imagelength, page.imagewidth
        yield MaskFile(shape, page.description, _tiles(page) if page.is_tiled else _windows(page.asarray()))


def _windows(pixels: np.ndarray) -> Windows:
    return ((box, pixels[box.slices]) for box in Box.of(pixels.shape).tiles(_WINDOW_PX))


def _tiles(page: tifffile.TiffPage) -> Windows:
    """Nearly every tile of a slide's mask is one of a few blank ones, which are decoded once."""
    blank: dict[bytes | None, np.ndarray] = {None: np.zeros((1, 1), np.uint8)}
    segments: Iterator[Any] = page.parent.filehandle.read_segments(
        page.dataoffsets, page.databytecounts, sort=False, buffersize=_READ_BYTES
    )
    for data, index in segments:
        row, column = divmod(index, page.chunked[1])
        box = (
            Box(row, column, row + 1, column + 1)
            .scale((page.tilelength, page.tilewidth))
            .clip(Box.of(page.shape))
        )
        if data not in blank:
            tile = np.asarray(page.decode(data, index, jpegtables=page.jpegtables)[0])[0]
            tile = tile[..., 0] if page.samplesperpixel == 1 else tile
            if len(blank) > 100 or uniform_value(tile) is None:
                yield box, tile[: box.shape[0], : box.shape[1]]
                continue
            blank[data] = tile[:1, :1].copy()
        yield box, blank[data]
