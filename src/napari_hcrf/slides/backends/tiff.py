"""The back end for TIFF in all its layouts, OME-TIFF and most SVS."""

import logging
import re
import threading
import weakref
from contextlib import ExitStack, closing
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from defusedxml import ElementTree
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.backends.stored import StoredSource, decoding
from napari_hcrf.slides.backends.tiff_layout import Pages, Picture, is_aperio, main_series, stated_spacing
from napari_hcrf.slides.backends.tiff_plane import TiffPlane
from napari_hcrf.slides.colour import Channels, is_bright, is_one_picture, sample_of
from napari_hcrf.slides.further import others_of
from napari_hcrf.slides.limits import NotOnePictureError
from napari_hcrf.slides.orientation import ORIENTATION_TAG, upright
from napari_hcrf.slides.source import Source

# Without a handler, Python prints tifffile's notes on a damaged file above our own sentence.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

NDPI_FOCAL_PLANE = 65424
COLOUR_MODELS = {PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE}
JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}


def open_tiff(path: Path) -> Source:
    with TiffFile(path) as tiff:
        if not tiff.pages:
            raise SlideError("it is truncated; copy it again")
        if not _needs_openslide(tiff):
            return _open_with_tifffile(path, tiff)
        if tiff.is_scn and any(map(_lacks_objective, tiff.pages.first.description.split("</image>"))):
            raise SlideError("it does not state its objective, without which OpenSlide cannot read it")
        unread = _unread_by_openslide(tiff)
        filtered = tiff.is_ndpi and "Fluorescence" in (tiff.pages.first.ndpi_tags or {})
    from napari_hcrf.slides.backends.scanners import ScannerSource

    scan = ScannerSource(path)
    scan.further_pictures = (*scan.further_pictures, *unread)
    if filtered:
        scan.brightfield = is_bright(sample_of(partial(scan.read, len(scan.shapes) - 1), scan.shapes[-1]))
    return scan


def _open_with_tifffile(path: Path, tiff: TiffFile) -> Source:
    main = main_series(tiff)
    with ExitStack() as glimpses:
        pages = Pages(
            tiff, main, lambda picture: glimpses.enter_context(closing(TiffSource(path, [picture])))
        )
    source = TiffSource(path, pages.levels, pages.stated_factors())
    source.spacing_um, source.further_pictures = stated_spacing(tiff, main), pages.further
    return upright(source, None if is_aperio(tiff) else tiff.pages.first.tags.valueof(ORIENTATION_TAG))


def _unread_by_openslide(tiff: TiffFile) -> tuple[str, ...]:
    """OpenSlide reads one focal plane, and of a Leica slide only the regions in brightfield."""
    if tiff.is_ndpi:
        depths = {page.aspage().tags.valueof(NDPI_FOCAL_PLANE, 0) for page in tiff.pages}
        return others_of(len(depths), "focal plane")
    if not tiff.is_scn:
        return ()
    collection = ElementTree.fromstring(tiff.pages.first.description).find("{*}collection")
    if collection is None:
        return ()
    unread, depths = [], set()
    for number, image in enumerate(collection.findall("{*}image"), 1):
        views = image.findall("{*}view")
        if all(view.get(side) == collection.get(side) for view in views for side in ("sizeX", "sizeY")):
            continue  # the macro
        depths |= {plane.get("z", "0") for plane in image.findall(".//{*}dimension")}
        if image.findtext(".//{*}illuminationSource") != "brightfield":
            unread.append(f"region {number}")
    return (*unread, *others_of(len(depths), "focal plane"))


def _lacks_objective(leica_image: str) -> bool:
    """OpenSlide crashes the whole process on these."""
    return ">brightfield<" in leica_image and not re.search(r"<objective>[^<]", leica_image)


def _needs_openslide(tiff: TiffFile) -> bool:
    """Whether tiles overlap, are padded or are placed by a maker's own metadata."""
    page = tiff.pages.first
    if is_aperio(tiff):
        return page.compression == COMPRESSION.APERIO_JP2000_YCBC
    if tiff.is_ome:
        return False
    if tiff.is_ndpi or tiff.is_scn or tiff.is_philips:
        return True
    if not page.is_tiled or page.software == "tifffile.py":
        return False
    from openslide import OpenSlide

    return OpenSlide.detect_format(tiff.filehandle.path) not in (None, "generic-tiff")


class TiffSource(StoredSource):
    def __init__(self, path: Path, levels: list[Picture], stated: list[Pair | None] | None = None) -> None:
        key = levels[0][0].keyframe
        self._model = (
            PHOTOMETRIC.RGB
            if key.photometric == PHOTOMETRIC.YCBCR and key.compression in JPEG
            else key.photometric
        )
        if self._model not in COLOUR_MODELS:
            raise NotOnePictureError(
                f"its colours are stored as {PHOTOMETRIC(self._model).name}; save it as RGB"
            )
        file, lock = path.open("rb"), threading.Lock()
        self._close_file = weakref.finalize(self, file.close)
        self._planes = [
            [TiffPlane(page, file, lock, i * (page is pages[0])) for i, page in enumerate(pages)]
            for pages in levels
        ]
        super().__init__(
            [level[0].shape for level in self._planes], [level[0].block for level in self._planes], stated
        )
        self.icc_profile = key.iccprofile
        self.compressed = key.compression != COMPRESSION.NONE

        channels = key.samplesperpixel * len(self._planes[0])
        stacked = self._model == PHOTOMETRIC.MINISBLACK and channels == 3
        colours = 3 if stacked or self._model == PHOTOMETRIC.RGB else 1
        alpha = (
            key.extrasamples[0] if key.extrasamples and channels == colours + 1 else EXTRASAMPLE.UNSPECIFIED
        )
        self._kept = colours + (alpha != EXTRASAMPLE.UNSPECIFIED)
        self._palette = None
        if self._model == PHOTOMETRIC.PALETTE:
            table = np.asarray(key.colormap).T[None]
            self._palette = Channels(255 if table.max() < 256 else 65535).to_rgb(table)[0]
        sample = cache(self._sample)
        dtype = np.dtype(key.dtype if self._palette is None else np.uint8)
        self._channels = Channels.fitting(dtype, sample, alpha == EXTRASAMPLE.ASSOCALPHA)
        if stacked:
            self.brightfield = is_one_picture(self._channels.to_rgb(sample()))
        elif self._palette is not None:
            self.brightfield = bool(np.ptp(self._palette, axis=1).any())
        else:
            self.brightfield = colours == 3

    def decode(self, level: int, block: Box) -> np.ndarray | None:
        samples = self._samples(level, block)
        if samples is None:
            return None
        pixels = self._channels.to_rgb(samples)
        return 255 - pixels if self._model == PHOTOMETRIC.MINISWHITE else pixels

    def close(self) -> None:
        super().close()
        self._close_file()

    def _samples(self, level: int, block: Box) -> np.ndarray | None:
        parts = [part for plane in self._planes[level] if (part := plane.samples(block)) is not None]
        if not parts:
            return None
        if len(parts) < len(self._planes[level]):
            raise UnreadableRegionError("a tile lacks one of its colours")
        samples = (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2))[..., : self._kept]
        if self._palette is None:
            return samples
        return np.concatenate([self._palette.take(samples[..., 0], axis=0), samples[..., 1:]], axis=2)

    def _sample(self) -> np.ndarray:
        """Stored values from all over the coarsest level."""
        latest = lru_cache(maxsize=1)(partial(self._samples, self.stored_levels[-1]))

        def read(box: Box) -> np.ndarray:
            block = next(self.levels[-1].under(box))
            with decoding():
                samples = latest(block)
            if samples is None:
                raise UnreadableRegionError("a tile is missing")
            return samples[box.clip(block).within(block).slices].copy()

        return sample_of(read, self.shapes[-1])
