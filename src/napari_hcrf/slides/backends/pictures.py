"""The back end for PNG, JPEG and BMP, which have no tiles and are decoded whole."""

from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.backends.arrays import ArraySource
from napari_hcrf.slides.backends.jpeg import decode_strictly
from napari_hcrf.slides.limits import check_shape, check_whole
from napari_hcrf.slides.orientation import ORIENTATION_TAG, upright
from napari_hcrf.slides.source import Source
from napari_hcrf.slides.spacing import from_resolution

# Named directly, since `Image.open` refuses sizes well under our own limit.
PARSERS: dict[str, type[ImageFile.ImageFile]] = {
    "png": PngImagePlugin.PngImageFile,
    "jpeg": JpegImagePlugin.JpegImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
}


def open_picture(path: Path, kind: str) -> Source:
    with PARSERS[kind](path) as image:
        check_shape((image.height, image.width))
        check_whole((image.height, image.width))
        pixels = _decode(path, kind, image)
        source = ArraySource([pixels], "YXS"[: pixels.ndim])
        source.brightfield &= image.mode not in ("1", "L")
        source.compressed = kind != "bmp"
        source.icc_profile = image.info.get("icc_profile")
        across, down = image.info.get("dpi", (0, 0))
        source.spacing_um = from_resolution(float(across), float(down), "inch")
        # The base class's method: PNG's own would decode all the pixels again.
        return upright(source, Image.Image.getexif(image).get(ORIENTATION_TAG))


def _decode(path: Path, kind: str, image: Image.Image) -> np.ndarray:
    if kind == "png":
        # Pillow drops the low byte of 16-bit colour, which is most of a 10-bit camera's picture.
        from imagecodecs import png_decode

        data = path.read_bytes()
        if b"IEND" not in data:
            raise SlideError("it is truncated; copy it again")
        return png_decode(data)
    if kind == "jpeg" and image.mode != "CMYK" and (pixels := decode_strictly(path.read_bytes())) is not None:
        return pixels
    return np.asarray(image if image.mode in ("RGB", "RGBA") else image.convert("RGB"))
