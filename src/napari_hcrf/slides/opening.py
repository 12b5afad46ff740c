"""Choose the back end for a path or an array."""

import hashlib
import os
from functools import partial
from typing import Any
from pathlib import Path

import numpy as np
import tifffile
import zarr
from PIL import Image

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Pair
from napari_hcrf.slides.arrays import ArraySource
from napari_hcrf.slides.slide import Slide


def open_slide(path: str | os.PathLike[str]) -> Slide:
    path = Path(path)
    if not path.exists():
        raise SlideError(f"{path} does not exist.")
    if path.suffix == ".tif":
        tiff = tifffile.TiffFile(path)
        mpp = 10_000 / tiff.pages.first.resolution[0]
        levels = [
            zarr.open(tiff.series[0].aszarr(level=i), mode="r") for i in range(len(tiff.series[0].levels))
        ]
        source = ArraySource(levels, (mpp, mpp))
    else:
        source = ArraySource([np.asarray(Image.open(path).convert("RGB"))])
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return Slide(
        source,
        path.name,
        digest,
        path.absolute(),
        source.spacing_um,
        "file" if source.spacing_um else None,
        partial(open_slide, path.absolute()),
    )


def slide_from_array(pixels: Any, name: str = "image", spacing_um: Pair | None = None) -> Slide:
    """A slide over one RGB array, or a list of them that is a pyramid."""
    levels = list(pixels) if isinstance(pixels, list | tuple) else [pixels]
    digest = hashlib.sha256(repr(levels[0].shape).encode() + np.asarray(levels[-1]).tobytes()).hexdigest()
    return Slide(ArraySource(levels), name, digest, None, spacing_um, "layer" if spacing_um else None)


def find_slides(folder: str | os.PathLike[str]) -> list[Path]:
    return sorted(path for path in Path(folder).iterdir() if path.suffix in (".tif", ".png", ".jpg"))
