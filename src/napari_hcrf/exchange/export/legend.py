"""The strip under an overlay: scale bar, legend, verdict and caveat. It covers no tissue."""

import math
import textwrap
from functools import cache
from importlib.resources import files

from PIL import Image, ImageDraw, ImageFont

from napari_hcrf.exchange import palette
from napari_hcrf.exchange.export.overlay import Overlay
from napari_hcrf.hcrf.summary import VERDICT_WORDS
from napari_hcrf.review.known import KNOWN_WORDS
from napari_hcrf.store.opinion import OWN_WORDS

FONT_FILE = str(files("reportlab") / "fonts/Vera.ttf")
"""Unlike Pillow's own font, it has µ."""

_NARROWEST_PX = 640


def legend_entries(overlay: Overlay) -> list[tuple[str, str]]:
    """Colour and words for what an overlay has drawn so far."""
    entries = [(palette.COLOURS[kind], KNOWN_WORDS[kind]) for kind in sorted(overlay.kinds_drawn)]
    if overlay.style == "heat-map":
        return [
            *zip(palette.BAND_COLOURS, palette.band_names(overlay.reading.threshold), strict=True),
            *entries,
        ]
    return entries


def scale_bar(width_um: float) -> tuple[float, str]:
    """A round length, as a share of a picture this wide and in words."""
    most_um = width_um / 4
    power = 10 ** math.floor(math.log10(most_um))
    length_um = max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= most_um)
    return length_um / width_um, f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"


def with_legend(picture: Image.Image, step: float, overlay: Overlay) -> Image.Image:
    """`step` is how many level-0 columns a pixel of the picture spans."""
    width, spacing_um = max(picture.width, _NARROWEST_PX), overlay.reading.record.spacing_um
    strip = caption_strip(overlay, width, max(width // 100, 14), spacing_um and width * step * spacing_um[1])
    page = Image.new("RGB", (width, picture.height + strip.height), "white")
    page.paste(picture)
    page.paste(strip, (0, picture.height))
    return page


def caption_strip(overlay: Overlay, width: int, em: int, width_um: float | None = None) -> Image.Image:
    """The legend, verdicts and notice, after a scale bar if the strip's own width in µm is given."""
    reading, strip = overlay.reading, _Strip(width, em)
    if width_um:
        share, words = scale_bar(width_um)
        strip.add(words, "black", round(share * width))
    if overlay.style == "heat-map":
        strip.add("Probability")
    for colour, words in legend_entries(overlay):
        strip.add(words, colour, strip.em)
    sentences = [f"Model, whole slide: {VERDICT_WORDS[reading.summary.verdict]}."] if reading.summary else []
    if reading.opinion.verdict:
        sentences.append(f"Reader, whole slide: {OWN_WORDS[reading.opinion.verdict]}.")
    strip.paragraph(" ".join([*sentences, reading.notice]))
    return strip.image.crop((0, 0, width, strip.height))


@cache
def font(em: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_FILE, em)


class _Strip:
    """Lays out swatches and words from left to right, wrapping as text does."""

    def __init__(self, width: int, em: int) -> None:
        self.em = em
        self.image = Image.new("RGB", (width, self.em * 60), "white")
        self._draw = ImageDraw.Draw(self.image)
        self._font = font(em)
        self._x = self._y = self.em

    @property
    def height(self) -> int:
        return self._y + self.em

    def add(self, words: str, colour: str | None = None, swatch_px: int = 0) -> None:
        indent = swatch_px + self.em // 3 if colour else 0
        width = indent + round(self._font.getlength(words))
        if self._x > self.em and self._x + width > self.image.width - self.em:
            self._new_line()
        if colour:
            half = self.em // (2 if swatch_px == self.em else 5)
            self._draw.rectangle((self._x, self._y - half, self._x + swatch_px - 1, self._y + half), colour)
        self._draw.text((self._x + indent, self._y), words, "black", self._font, anchor="lm")
        self._x += width + self.em

    def paragraph(self, text: str) -> None:
        for line in textwrap.wrap(text, int(1.6 * self.image.width / self.em)):
            self._new_line()
            self.add(line)

    def _new_line(self) -> None:
        self._x, self._y = self.em, self._y + self.em * 3 // 2
