"""The slide with what is known of it drawn over it."""

import math
from typing import Literal

import numpy as np
from PIL import Image, ImageColor

from napari_hcrf.exchange import palette
from napari_hcrf.exchange.formats import Style
from napari_hcrf.geometry import Box, near_edges, uniform_value
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.known import Known, table
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.colour import to_display
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide

_HATCH_PX = 12
_PIECE_PX = 1024
_SALVAGE_PX = 128


class Overlay:
    def __init__(
        self,
        reading: Reading,
        slide: Slide,
        style: Style | Literal["plain"],
        line_px: int = 3,
        heat_under_marks: bool = False,
    ) -> None:
        self.reading, self.slide, self.style, self._line_px = reading, slide, style, line_px
        self._to_display = to_display(slide.source.icc_profile)
        self.kinds_drawn: set[Known] = set()
        self._kinds = reading.plane(palette.OUTLINED)
        self._fills_tumour = style == "heat-map" and not heat_under_marks
        self._bands = reading.plane(
            table({}), lambda maps: palette.bands(maps.probability, reading.threshold), not heat_under_marks
        )

    def picture(
        self, box: Box, sides_px: tuple[int, int], progress: OnProgress = silent
    ) -> tuple[Image.Image, float]:
        """A level-0 box with its longer side in a range, and how many level-0 columns a pixel spans."""
        shortest, longest = sides_px
        step = math.ceil(max(box.shape) / longest)
        zoom = math.ceil(shortest * step / max(box.shape))
        box = box.scale(1 / step)
        pixels = np.empty((box.shape[0] * zoom, box.shape[1] * zoom, 3), np.uint8)
        pieces = list(box.tiles(_PIECE_PX))
        for done, piece in enumerate(pieces):
            progress(done / len(pieces))
            pixels[piece.within(box).scale(zoom).slices] = self.read(piece, step, zoom)
        down, across = self.reading.record.spacing_um or (1, 1)
        square = pixels.shape[1], max(round(len(pixels) * down / across), 1)
        return Image.fromarray(pixels).resize(square), step / zoom

    def read(self, box: Box, step: int, zoom: int = 1) -> np.ndarray:
        """RGB of a box whose pixels span `step` level-0 pixels, enlarged `zoom` times under the lines."""
        tissue = self._tissue(box, step)
        pixels = np.array(Image.fromarray(tissue).resize(box.scale(zoom).shape[::-1])) if zoom > 1 else tissue
        if self.style == "heat-map":
            bands = _enlarged(self._bands.read(box, step), zoom)
            for band, colour in enumerate(palette.BAND_COLOURS[: bands.max()], 1):
                _tint(pixels, bands == band, colour, palette.OPACITY)
        # Lines need the pixels round the box, or each tile would be outlined.
        around = box.grow(self._line_px).clip(self.reading.bounds.scale(1 / step))
        kinds = self._kinds.read(around, step)
        if self.style != "plain" and uniform_value(kinds) != 0:
            self._draw(pixels, _enlarged(kinds, zoom), box.scale(zoom), around.scale(zoom))
        return pixels

    def _draw(self, pixels: np.ndarray, kinds: np.ndarray, box: Box, around: Box) -> None:
        inner = box.within(around).slices
        edge = near_edges(kinds, self._line_px)[inner]
        for kind, colour in palette.COLOURS.items():
            inside = kinds[inner] == kind.value
            if not inside.any():
                continue
            self.kinds_drawn.add(kind)
            if kind == Known.NOT_ANALYSED:
                rows, columns = np.ogrid[box.slices]
                _tint(pixels, inside, colour, 0.25)
                _tint(pixels, inside & ((rows + columns) % _HATCH_PX < 2), colour, 0.6)
            elif kind == Known.TUMOUR and self._fills_tumour:
                _tint(pixels, inside, colour, palette.OPACITY)
            _tint(pixels, inside & edge, colour, 1)

    def _tissue(self, box: Box, step: int) -> np.ndarray:
        """Damaged parts of the slide are dark, so that they cannot pass as glass."""
        pixels, unreadable = read_what_remains(self.slide, box, (step, step), _SALVAGE_PX)
        pixels = np.require(self._to_display(pixels), requirements=["W", "O"])
        if unreadable.any():
            self.kinds_drawn.add(Known.NOT_ANALYSED)
            _tint(pixels, unreadable, palette.COLOURS[Known.NOT_ANALYSED], 1)
        return pixels


def _enlarged(values: np.ndarray, zoom: int) -> np.ndarray:
    return values.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else values


def _tint(pixels: np.ndarray, where: np.ndarray, colour: str, opacity: float) -> None:
    pixels[where] = (
        pixels[where] * np.float32(1 - opacity) + np.array(ImageColor.getrgb(colour), np.float32) * opacity
    )
