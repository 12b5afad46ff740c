"""A generated H&E-like slide of any size, for the built-in sample, tests and benchmarks.

It shows no real tissue. Every pixel is a function of its place, so any level is computed directly.
"""

import hashlib
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_hcrf.files import replacing
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.backends.blocks import Blocks
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.source import Source
from napari_hcrf.slides.synthetic.textures import GLASS, texture

SAMPLE_SHAPE = (3072, 4096)
TILE = 256
LEVEL_FACTOR = 2
# As shares of the slide's height and width; the radius as a share of its shorter side.
FOCUS_CENTRE = (0.44, 0.64)
FOCUS_RADIUS = 0.19


class SyntheticSource(Source):
    def __init__(self, shape: Shape, mpp: float, seed: int, cancer: bool) -> None:
        self.shapes = [shape]
        while max(self.shapes[-1]) > TILE // 2:
            rows, columns = self.shapes[-1]
            self.shapes.append((math.ceil(rows / LEVEL_FACTOR), math.ceil(columns / LEVEL_FACTOR)))
        self.spacing_um = (mpp, mpp)
        self._mpp, self._seed, self._cancer = mpp, seed, cancer
        self._lattice = np.random.default_rng(seed).uniform(-1, 1, (61, 67)).astype(np.float32)
        self._levels = [
            Blocks(size, (TILE, TILE), partial(self.paint, i)) for i, size in enumerate(self.shapes)
        ]

    def read(self, level: int, box: Box) -> np.ndarray:
        return self._levels[level].read(box)

    def __reduce__(self) -> tuple[type, tuple[Shape, float, int, bool]]:
        return SyntheticSource, (self.shapes[0], self._mpp, self._seed, self._cancer)

    def paint(self, level: int, box: Box) -> np.ndarray:
        mpp = self._mpp * LEVEL_FACTOR**level
        height, width = (side * self._mpp for side in self.shapes[0])
        short = min(height, width)
        y, x = (np.arange(box.top, box.bottom) + 0.5) * mpp, (np.arange(box.left, box.right) + 0.5) * mpp
        ragged = self._noise(y, x, short / 5) * short * 0.035 + self._noise(y, x, 70) * min(14, short / 100)

        def inside(rows: np.ndarray, columns: np.ndarray, radius_um: float) -> np.ndarray:
            """Roughly the depth in µm inside a ragged outline, where `rows + columns` is 1."""
            distance = np.sqrt(rows.astype(np.float32)[:, None] + columns.astype(np.float32))
            return (1 - distance) * radius_um + ragged

        def mask(depth_um: np.ndarray) -> Image.Image:
            return Image.fromarray((depth_um * (255 / max(mpp, 3)) + 128).clip(0, 255).astype(np.uint8))

        def lay(kind: str, depth_um: np.ndarray) -> None:
            if depth_um.max() > -max(mpp, 3):
                over = Image.alpha_composite(stroma, texture(kind, self._seed, mpp, y, x))
                image.paste(over, mask=mask(depth_um))

        image = Image.new("RGBA", box.shape[::-1], (*GLASS, 255))
        stroma = texture("stroma", self._seed, mpp, y, x)
        tissue = inside(abs((y / height - 0.5) / 0.41) ** 3, abs((x / width - 0.5) / 0.43) ** 3, short * 0.28)
        image.paste(stroma, mask=mask(tissue))
        # Glands fill the upper part, as mucosa lies on submucosa.
        lay("benign", np.minimum(tissue, (0.72 * height - y).astype(np.float32)[:, None] + ragged))
        if self._cancer:
            radius = FOCUS_RADIUS * short
            rows, columns = (y - FOCUS_CENTRE[0] * height) / radius, (x - FOCUS_CENTRE[1] * width) / radius
            lay("cancer", np.minimum(tissue, inside(rows**2, columns**2, radius)))
        # Uneven staining and grain, so that no two places look alike.
        strength = 1 + 0.09 * self._noise(y, x, 310) + 0.08 / max(mpp, 1) * self._noise(y, x, 1.7)
        stain = (255 - np.asarray(image.convert("RGB"))) * strength[..., None]
        return 255 - stain.clip(0, 255).astype(np.uint8)

    def _noise(self, y: np.ndarray, x: np.ndarray, wavelength_um: float) -> np.ndarray:
        """Smooth noise from -1 to 1."""
        values = self._lattice.T
        for places in (x, y):
            whole, part = np.divmod(places / wavelength_um, 1)
            index = whole.astype(np.int64)
            ease = (part * part * (3 - 2 * part)).astype(np.float32)[:, None]
            before, after = values[index % len(values)], values[(index + 1) % len(values)]
            values = (before + (after - before) * ease).T
        return values.T


def synthetic_slide(
    shape: Shape = (1536, 2048), mpp: float = 1.0, seed: int = 0, cancer: bool = True
) -> Slide:
    """Stroma and regular glands on glass, with a cancer-like focus at `focus_box(shape)` if asked."""
    source = SyntheticSource((shape[0], shape[1]), mpp, seed, cancer)
    recipe = f"synthetic {shape[0]} {shape[1]} {float(mpp)} {seed} {cancer}"
    fingerprint = hashlib.sha256(recipe.encode()).hexdigest()
    return Slide(source, "Synthetic H&E", fingerprint, None, source.spacing_um, "file")


def sample_slide() -> Slide:
    return synthetic_slide(SAMPLE_SHAPE)


def focus_box(shape: Shape, core: bool = False) -> Box:
    """Level-0 pixels that hold the whole cancer-like focus or, with `core`, nothing but the focus."""
    row, column = round(FOCUS_CENTRE[0] * shape[0]), round(FOCUS_CENTRE[1] * shape[1])
    return Box(row, column, row, column).grow(round(min(shape) * FOCUS_RADIUS * (0.5 if core else 1.3)))


def write_synthetic(
    path: str | os.PathLike[str],
    shape: Shape = (1536, 2048),
    mpp: float = 1.0,
    seed: int = 0,
    cancer: bool = True,
) -> Path:
    """Write the slide, a tile at a time, as a pyramidal JPEG TIFF that states its pixel size."""
    import tifffile

    source = SyntheticSource(shape, mpp, seed, cancer)

    def tiles(level: int) -> Iterator[np.ndarray]:
        for box in Box.of(source.shapes[level]).tiles(TILE):
            # Whole tiles: the writer would pad with black, which rings into the picture.
            yield source.paint(level, Box(box.top, box.left, box.top + TILE, box.left + TILE))

    with replacing(Path(path)) as scratch, tifffile.TiffWriter(scratch, bigtiff=True) as tiff:
        # Every other level, four times apart, as scanners write them.
        for level, level_shape in list(enumerate(source.shapes))[::2]:
            tiff.write(
                tiles(level),
                shape=(*level_shape, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 85},
                subfiletype=int(level > 0),
                resolution=(10_000 / (mpp * LEVEL_FACTOR**level),) * 2,
                resolutionunit="centimeter",
                description="Synthetic H&E-like slide",
                metadata=None,
                buffersize=1 << 24,
            )
    return Path(path)
