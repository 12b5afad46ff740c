"""The back end for what only OpenSlide reads: NDPI, MRXS, SCN, BIF, Philips TIFF, DICOM and others."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError, OpenSlideUnsupportedFormatError
from PIL import Image

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.backends.dicom import StoredLevel
from napari_hcrf.slides.backends.stored import StoredSource
from napari_hcrf.slides.further import others_of, sized
from napari_hcrf.slides.placing import ratios
from napari_hcrf.slides.spacing import believable

BLOCK = 512


class ScannerSource(StoredSource):
    """Cropped to the scanned area, as QuPath shows it.

    OpenSlide interpolates when a read starts between a level's pixels, so reads keep to fixed blocks.
    """

    def __init__(self, path: Path, dicom_levels: Sequence[StoredLevel] = ()) -> None:
        self._path = path
        try:
            self._handle = handle = OpenSlide(path)
        except OpenSlideUnsupportedFormatError as error:
            raise SlideError("it is truncated, damaged or of a kind that OpenSlide does not read") from error
        self.properties = stated = dict(handle.properties)
        self.origin = int(stated.get("openslide.bounds-y", 0)), int(stated.get("openslide.bounds-x", 0))
        width, height = handle.dimensions
        rows = int(stated.get("openslide.bounds-height", height))
        columns = int(stated.get("openslide.bounds-width", width))
        self._downsamples = handle.level_downsamples
        if (columns, rows) == handle.dimensions:
            shapes = [(height, width) for width, height in handle.level_dimensions]
        else:
            shapes = [(math.ceil(rows / factor), math.ceil(columns / factor)) for factor in self._downsamples]
        described = {level.shape: level for level in dicom_levels}
        levels = [described[shape] for shape in shapes] if described else []
        self._in_luma = {number for number, level in enumerate(levels) if level.mislabelled_rgb}
        factors = ratios([level.spacing_mm for level in levels]) if levels else _stated_factors(handle)
        super().__init__(shapes, [(BLOCK, BLOCK)] * len(shapes), factors, [level.tile for level in levels])
        planes = stated.get("hamamatsu.NoLayers") or stated.get("ventana.Z-layers") or "1"
        self.further_pictures = (
            *others_of(int(planes), "focal plane"),
            *others_of(levels[0].optical_paths if levels else 1, "optical path"),
            *(
                sized("another scan of the series", level.shape)
                for number, level in enumerate(levels)
                if number not in self.stored_levels and level.spacing_mm == levels[0].spacing_mm
            ),
        )
        self.spacing_um = believable(stated.get("openslide.mpp-y"), stated.get("openslide.mpp-x"))
        self.icc_profile = handle.color_profile.tobytes() if handle.color_profile else None
        self.brightfield = not (
            stated.get("dicom.PhotometricInterpretation", "").startswith("MONOCHROME")
            or "FLUORESCENCE" in stated.get("mirax.GENERAL.SLIDE_TYPE", "")
        )

    def decode(self, level: int, block: Box) -> np.ndarray | None:
        factor = self._downsamples[level]
        corner = self.origin[1] + round(block.left * factor), self.origin[0] + round(block.top * factor)
        try:
            region = self._handle.read_region(corner, level, block.shape[::-1])
        except OpenSlideError:
            # A handle fails for good after one error, which may have been another block's.
            fresh = OpenSlide(self._path)
            region = fresh.read_region(corner, level, block.shape[::-1])
            self._handle = fresh
        cover = region.getchannel("A")
        least, most = cover.getextrema()
        if not most:
            return None
        if level in self._in_luma:
            region = Image.merge("YCbCr", region.split()[:3]).convert("RGB")
        on_white = Image.new("RGB", region.size, "white")
        on_white.paste(region, mask=cover)
        if not least:
            on_white.putalpha(cover)
        return np.asarray(on_white)

    def close(self) -> None:
        super().close()
        # It closes when let go of. Closing it under another thread's read would crash.
        vars(self).pop("_handle", None)


def _stated_factors(handle: OpenSlide) -> list[Pair | None]:
    """OpenSlide's downsamples, but for those that it merely worked out from the levels' sizes."""
    full = np.array(handle.dimensions)
    return [
        None if math.isclose(factor, (full / size).mean()) else (factor, factor)
        for factor, size in zip(handle.level_downsamples, handle.level_dimensions, strict=True)
    ]


def companions(path: Path, source: ScannerSource) -> list[Path]:
    """The other files that hold the pixels of a MIRAX or Hamamatsu VMS slide."""
    keys: tuple[str, ...]
    if source.properties["openslide.vendor"] == "mirax":
        folder = path.with_suffix("")
        keys = ("mirax.DATAFILE.FILE_", "mirax.HIERARCHICAL.INDEXFILE")
    else:
        folder, keys = path.parent, ("hamamatsu.ImageFile",)
    files = [folder / name for key, name in sorted(source.properties.items()) if key.startswith(keys)]
    return [file for file in files if file.is_file()]
