"""Turn stored samples of any depth into 8-bit RGB on white."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box, Shape

# Cameras put 8 to 16 bits in a wider type and seldom say how many.
WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)


@dataclass(frozen=True)
class Channels:
    """How to read (rows, columns, channels) samples: grey, grey and alpha, RGB or RGBA."""

    white: float = 255
    premultiplied: bool = False

    @classmethod
    def fitting(
        cls, dtype: np.dtype, sample: Callable[[], np.ndarray], premultiplied: bool = False
    ) -> "Channels":
        """Take the bit depth from the brightest of some pixels."""
        if dtype.kind not in "buif":
            raise SlideError(f"its pixels are of type {dtype}, which cannot be shown as colours")
        if dtype.itemsize == 1:
            return cls(1 if dtype.kind == "b" else 255, premultiplied)
        colours = sample()[..., :3]
        peak = float(colours[np.isfinite(colours)].max(initial=0))
        if dtype.kind == "f" and peak < 2:
            return cls(1, premultiplied)
        if peak == 0:
            return cls(WHITE_LEVELS[-1], premultiplied)
        # Sharpening and resizing leave floats a little past white.
        slack = 1.5 if dtype.kind == "f" else 1
        return cls(next((white for white in WHITE_LEVELS if peak <= white * slack), peak), premultiplied)

    def to_rgb(self, samples: np.ndarray) -> np.ndarray:
        count = samples.shape[2]
        colours = samples[..., : 3 if count > 2 else 1]
        if samples.dtype != np.uint8 and np.count_nonzero(colours > 2 * self.white) > colours.size / 20:
            # Clipped, it would pass as glass.
            raise UnreadableRegionError("part of it is far brighter than the white of the rest")
        colours = self._bytes(colours)
        if count in (2, 4) and (alpha := self._bytes(samples[..., -1:])).min(initial=255) < 255:
            cover = alpha.astype(np.uint16)
            shown = colours if self.premultiplied else (colours * cover + 127) // 255
            colours = np.minimum(shown + (255 - cover), 255).astype(np.uint8)
        return colours if count > 2 else colours.repeat(3, axis=2)

    def _bytes(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype == np.uint8:
            return samples
        if samples.dtype.kind in "fb":
            scaled = np.nan_to_num(samples * np.float32(255 / self.white) + np.float32(0.5))
        else:
            scaled = samples * np.float32(256 / (self.white + 1))
        return scaled.clip(0, 255).astype(np.uint8)


def spread(shape: Shape, side: int = 48, count: int = 4) -> Iterator[Box]:
    """Small boxes spread evenly over an image."""
    for row, column in np.ndindex(count, count):
        top, left = int((row + 0.5) * shape[0] / count), int((column + 0.5) * shape[1] / count)
        yield Box(top, left, top, left).grow(side // 2).clip(Box.of(shape))


def sample_of(read: Callable[[Box], np.ndarray], shape: Shape) -> np.ndarray:
    """A column of pixels from all over an image, leaving out damaged parts."""
    parts = []
    for box in spread(shape):
        with suppress(UnreadableRegionError):
            pixels = read(box)
            parts.append(pixels.reshape(-1, 1, pixels.shape[2]))
    if not parts:
        raise SlideError("its pixels cannot be decoded")
    return np.concatenate(parts)


def is_bright(rgb: np.ndarray) -> bool:
    """Whether light comes through in every channel somewhere, as it does not in fluorescence."""
    return bool(np.percentile(rgb.min(axis=-1), 90) > 60)


def is_one_picture(rgb: np.ndarray) -> bool:
    """Whether three stacked channels are red, green and blue: stains darken all three together."""
    red, green, blue = rgb.reshape(-1, 3).T.astype(np.float64)
    together = all(
        np.cov(green, other, ddof=0)[0, 1] >= 0.3 * green.std() * other.std() for other in (red, blue)
    )
    return together and is_bright(rgb)


def to_display(icc_profile: bytes | None) -> Callable[[np.ndarray], np.ndarray]:
    """From a scanner's colours to sRGB. A profile that cannot be used leaves them as stored."""
    if icc_profile:
        from PIL import Image, ImageCms

        with suppress(ImageCms.PyCMSError):
            transform = ImageCms.buildTransform(
                io.BytesIO(icc_profile),
                ImageCms.createProfile("sRGB"),
                "RGB",
                "RGB",
                flags=ImageCms.Flags.NOCACHE,  # its one-pixel cache is not safe between threads
            )
            return lambda rgb: np.array(transform.apply(Image.fromarray(rgb)))
    return lambda rgb: rgb
