"""The back end for PNG, JPEG, JPEG 2000, WebP and BMP, which are decoded whole."""

import re
import threading
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import (
    BmpImagePlugin,
    Image,
    ImageFile,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    MpoImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.backends.arrays import ArraySource
from napari_hcrf.slides.backends.jpeg import decode_strictly
from napari_hcrf.slides.further import others_of
from napari_hcrf.slides.limits import check_shape, check_whole
from napari_hcrf.slides.orientation import ORIENTATION_TAG, upright
from napari_hcrf.slides.source import Source
from napari_hcrf.slides.spacing import from_resolution

MP_ENTRIES = 0xB002
Parsed = TypeVar("Parsed", bound=ImageFile.ImageFile)
_LIFTING = threading.Lock()
PARSERS: dict[str, type[ImageFile.ImageFile]] = {
    "png": PngImagePlugin.PngImageFile,
    "jpeg": JpegImagePlugin.JpegImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "jp2": Jpeg2KImagePlugin.Jpeg2KImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
}


def open_picture(path: Path, kind: str) -> Source:
    with _parse(PARSERS[kind], path) as image:
        check_shape((image.height, image.width))
        check_whole((image.height, image.width))
        pixels = _decode(path, kind, image)
        source = ArraySource([pixels], "YXS"[: pixels.ndim])
        source.brightfield &= image.mode not in ("1", "L")
        source.compressed = kind != "bmp"
        source.further_pictures = others_of(_frames(path, image), "frame")
        source.icc_profile = image.info.get("icc_profile")
        across, down = image.info.get("dpi", (0, 0))
        source.spacing_um = from_resolution(float(across), float(down), "inch")
        # The base class's method: PNG's own would decode all the pixels again.
        return upright(source, Image.Image.getexif(image).get(ORIENTATION_TAG))


def _parse(parser: type[Parsed], path: Path) -> Parsed:
    """Read the header with Pillow's own limit on size lifted, as it is well under ours."""
    with _LIFTING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return parser(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _frames(path: Path, image: Image.Image) -> int:
    """How many pictures the file holds, without the previews and gain maps that cameras add to a JPEG."""
    if "mp" not in image.info:
        return getattr(image, "n_frames", 1)
    with _parse(MpoImagePlugin.MpoImageFile, path) as several:
        kinds = [entry["Attribute"]["MPType"] for entry in (several.mpinfo or {})[MP_ENTRIES]]
    has_gain_map = re.search(b"hdrgm:|HDRGainMap", path.read_bytes()) is not None
    return sum("Thumbnail" not in kind for kind in kinds) - has_gain_map


def _decode(path: Path, kind: str, image: Image.Image) -> np.ndarray:
    if kind == "png":
        # Pillow drops the low byte of 16-bit colour, which is most of a 10-bit camera's picture.
        from imagecodecs import png_decode

        data = path.read_bytes()
        if b"IEND" not in data:
            raise SlideError("it is truncated; copy it again")
        return png_decode(data)
    if kind in ("jp2", "webp") and image.mode != "CMYK":
        from imagecodecs import jpeg2k_decode, webp_decode

        return jpeg2k_decode(path.read_bytes()) if kind == "jp2" else webp_decode(path.read_bytes(), index=0)
    if kind == "jpeg" and image.mode != "CMYK" and (pixels := decode_strictly(path.read_bytes())) is not None:
        return pixels
    return np.asarray(image if image.mode in ("RGB", "RGBA") else image.convert("RGB"))
