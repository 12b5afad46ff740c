"""What each overlay layer shows, drawn from the store for one window. Nothing here touches Qt."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Box
from napari_hcrf.gui.layers.view import Window
from napari_hcrf.hcrf.summary import FLAW_WORDS
from napari_hcrf.review.known import attributed, grid_centres
from napari_hcrf.review.measuring import Focus
from napari_hcrf.review.slide_review import SlideReview, apart
from napari_hcrf.store.run import CERTAIN, POTENTIALS, TISSUE, UNREADABLE, Maps
from napari_hcrf.store.stamps import Mark

PROBABILITY, ATTENTION, CHANGES, NOT_JUDGED = "Probability", "Attention", "My changes", "Not judged"

# The attention layer holds Marks, and these. napari skips pixels that already have the brush's value, so
# the tools paint values that are never drawn: then all of a stroke is the person's, wherever it falls.
ERASED, WET_TUMOUR, WET_BENIGN, CHOSEN = 4, 5, 6, 7
OUTLINE = 8
"""Added to the mark of a pixel on an edge. napari's own contours are too slow to follow the view."""

_LINE_PX = 2
_LOW = len(palette.BAND_COLOURS) + 1
_FLAW_VALUES = {flaw: value for value, flaw in enumerate(FLAW_WORDS, 1)}
_FAINT_GREY = "#50505080"


class Drawing:
    """The layers of one window. It is made in the window's thread and drawn in another."""

    def __init__(self, review: SlideReview, window: Window, chosen: Focus | None, marks_shown: bool) -> None:
        self.window, self.version = window, review.editor.version
        self.layers: dict[str, np.ndarray] = {}
        self.predictions, self.threshold, self.summary = review.predictions, review.threshold, review.summary
        self.chosen, self.marks_shown, self._editor = chosen, marks_shown, review.editor

    def draw(self, names: Iterable[str]) -> "Drawing":
        self.layers = {name: OVERLAYS[name].draw(self).astype(np.uint8, copy=False) for name in names}
        return self

    def blank(self) -> np.ndarray:
        return np.zeros(self.window.box.shape, np.uint8)

    @cached_property
    def maps(self) -> Maps:
        return self.predictions.maps(*self.window) if self.predictions else Maps(*[self.blank()] * 3)

    @cached_property
    def attention(self) -> np.ndarray:
        return self.maps.attention(self.threshold) if self.predictions else self.blank().view(bool)

    @cached_property
    def marks(self) -> np.ndarray:
        return self._editor.marks(*self.window)

    @cached_property
    def potentials(self) -> np.ndarray:
        return self.predictions.potentials(*self.window) if self.predictions else np.stack([self.blank()] * 4)


def _probability(drawing: Drawing) -> np.ndarray:
    """It makes way for a person's marks while those show, or the eraser would seem to do nothing."""
    bands = palette.bands(drawing.maps.probability)
    if not drawing.marks_shown:
        return bands
    return bands * ((drawing.marks != Mark.TUMOUR.value) & (drawing.marks != Mark.BENIGN.value))


def _attention(drawing: Drawing) -> np.ndarray:
    marks = attributed(drawing.attention, drawing.marks)
    shown = marks + (palette.near_edges(marks, _LINE_PX) & (marks != Mark.NONE.value)) * np.uint8(OUTLINE)
    if drawing.chosen is not None:
        chosen = drawing.chosen.covers(*drawing.window) & drawing.attention
        shown[palette.near_edges(chosen, _LINE_PX) & ~chosen & (marks == Mark.NONE.value)] = CHOSEN
    return shown


def _changes(drawing: Drawing) -> np.ndarray:
    return drawing.marks * (
        drawing.marks == np.where(drawing.attention, np.uint8(Mark.BENIGN), np.uint8(Mark.TUMOUR))
    )


def _potential(index: int, drawing: Drawing) -> np.ndarray:
    return palette.bands(drawing.potentials[index] * np.uint16(CERTAIN // 100))


def _band_or_low(probability: np.ndarray) -> np.ndarray:
    band = palette.bands((probability * CERTAIN).astype(int))
    return np.where(band, band, _LOW)


def _patches(drawing: Drawing) -> np.ndarray:
    """Each patch of tissue is framed, and filled by its worst detector's probability."""
    if drawing.predictions is None or not drawing.predictions.layout.scales:
        return drawing.blank()
    layout = drawing.predictions.layout
    rows, columns = (lines // layout.cell_px for lines in grid_centres(layout, *drawing.window))
    logits = np.nan_to_num(drawing.predictions.cells().logits, nan=-np.inf).max(axis=0)
    shown = palette.bands((expit(logits) * CERTAIN).astype(int))[rows][:, columns]
    if layout.cell_px * layout.step[0] >= 6 * drawing.window.step:
        shown[np.flatnonzero(np.diff(rows)) + 1] = shown[:, np.flatnonzero(np.diff(columns)) + 1] = _LOW
    return shown * (drawing.maps.content == TISSUE)


def _fields(drawing: Drawing) -> np.ndarray:
    """The worst fields that do not overlap, framed in the colour of their score."""
    shown, (window, step) = drawing.blank(), drawing.window
    for field in reversed(apart(list(drawing.summary.fields)) if drawing.summary else ()):
        box = Box(*field.box).scale(1 / step)
        if box.clip(window).area:
            shown[box.clip(window).within(window).slices] = _band_or_low(np.array(field.score))
            shown[box.grow(-3).clip(window).within(window).slices] = 0
    return shown


def _not_judged(drawing: Drawing) -> np.ndarray:
    """Each flaw's tissue is outlined and lightly filled, so that the flaw itself can be seen."""
    shown, (window, step) = drawing.blank(), drawing.window
    for part in drawing.summary.unjudged if drawing.summary else ():
        for box in (Box(*each).scale(1 / step).clip(window) for each in part.boxes):
            if box.area:
                shown[box.within(window).slices] = _FLAW_VALUES[part.flaw]
    return shown + (palette.near_edges(shown, _LINE_PX) & (shown > 0)) * np.uint8(OUTLINE)


class LayerKind(NamedTuple):
    draw: Callable[[Drawing], np.ndarray]
    colours: dict[int, str]
    opacity: float
    meanings: dict[int, str]
    """What napari's status bar says of each value."""
    hint: str = ""


_BANDS = dict(enumerate(palette.BAND_COLOURS, 1))
_BAND_NAMES = {0: "under 0.5"} | dict(enumerate(palette.BAND_NAMES, 1))
_FILLS = {Mark.TUMOUR: "60", Mark.BENIGN: "28", Mark.MODEL_TUMOUR: "10"}
_MARK_NAMES = {
    Mark.NONE: "no attention, not reviewed",
    Mark.TUMOUR: "tumour, marked by a person",
    Mark.BENIGN: "benign, marked by a person",
    Mark.MODEL_TUMOUR: "the model's attention, not reviewed",
}
_ATTENTION_COLOURS = {
    **{int(mark): colour + _FILLS[mark] for mark, colour in palette.MARK_COLOURS.items()},
    **{mark + OUTLINE: colour for mark, colour in palette.MARK_COLOURS.items()},
    ERASED: "transparent",
    WET_TUMOUR: palette.TUMOUR + "a0",
    WET_BENIGN: palette.BENIGN + "a0",
    CHOSEN: "#000000",
}
_POTENTIAL_HINTS = (
    "Each pixel's own probability.",
    "The same, averaged over each pixel's neighbours.",
    "Each small patch's own probability.",
    "The same, averaged over each patch's neighbours.",
)

OVERLAYS: dict[str, LayerKind] = {
    "Tissue analysed": LayerKind(
        lambda drawing: drawing.maps.content,
        {TISSUE: palette.BAND_COLOURS[2], UNREADABLE: palette.NOT_ANALYSED},
        0.4,
        {0: "not analysed", TISSUE: "analysed", UNREADABLE: "could not be read"},
        "Green was analysed; dark grey could not be read.",
    ),
    **{
        name.capitalize(): LayerKind(partial(_potential, index), _BANDS, palette.OPACITY, _BAND_NAMES, hint)
        for index, (name, hint) in enumerate(zip(POTENTIALS, _POTENTIAL_HINTS, strict=True))
    },
    "CPEL patches": LayerKind(
        _patches,
        _BANDS | {_LOW: _FAINT_GREY},
        palette.OPACITY,
        _BAND_NAMES,
        "The patches that vote on the verdict.",
    ),
    PROBABILITY: LayerKind(
        _probability,
        _BANDS,
        palette.OPACITY,
        _BAND_NAMES,
        "The four potentials together. Hide Attention to see it under your marks.",
    ),
    "CPEL fields": LayerKind(
        _fields,
        _BANDS | {_LOW: _FAINT_GREY},
        1.0,
        {},
        "The worst fields, framed in the colour of their score.",
    ),
    NOT_JUDGED: LayerKind(
        _not_judged,
        {
            value + edge: palette.NOT_ANALYSED + alpha
            for value in _FLAW_VALUES.values()
            for edge, alpha in ((0, "38"), (OUTLINE, ""))
        },
        1.0,
        {
            value + edge: f"not judged: {FLAW_WORDS[flaw]}"
            for flaw, value in _FLAW_VALUES.items()
            for edge in (0, OUTLINE)
        },
        "Tissue that is too blurred, faded, compressed or inked for the model. Look at it yourself.",
    ),
    CHANGES: LayerKind(
        _changes,
        {Mark.TUMOUR: palette.TUMOUR, Mark.BENIGN: palette.BENIGN},
        0.8,
        {0: "unchanged", Mark.TUMOUR: "tumour added", Mark.BENIGN: "attention removed"},
        "Where your marks disagree with the model.",
    ),
    ATTENTION: LayerKind(
        _attention,
        _ATTENTION_COLOURS,
        1.0,
        {mark + edge: words for mark, words in _MARK_NAMES.items() for edge in (0, OUTLINE)},
        "The model's attention with your corrections. This is the layer to paint on.",
    ),
}
"""Lowest layer first."""
