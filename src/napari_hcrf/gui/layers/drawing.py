"""What each overlay layer shows, drawn from the store for one window. Nothing here touches Qt."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Box, near_edges, on_grid
from napari_hcrf.gui.layers import drafts, outlines
from napari_hcrf.gui.layers.view import Window
from napari_hcrf.hcrf.summary import FLAW_WORDS
from napari_hcrf.review.foci import Focus, covered_by
from napari_hcrf.review.known import CLASSES, KNOWN_WORDS, Known, is_any, model_calls, table, with_marks
from napari_hcrf.review.predictions import UNFIT, UNSEEN, grid_centres
from napari_hcrf.review.slide_review import SlideReview, apart
from napari_hcrf.store.run import CERTAIN, POTENTIALS, TISSUE, UNREADABLE, Maps

PROBABILITY, ATTENTION, CHANGES, NOT_JUDGED = "Probability", "Attention", "My changes", "Not judged"
OTHER_READER, PROPOSAL = "Other reader", "Proposal"

HEAT_CHOICES = {"Heat at low power": (True, False), "Heat always": (True, True), "No heat": (False, False)}
"""Whether the heat map shows at low power, and at high."""

# The attention layer holds `Known`, plus one of these.
OUTLINE = 16
"""On an edge. napari's own contours are too slow to follow the view."""
FAINT = 32
"""Inside an outline at high power, where a tint would wash out the stain."""
WET = 48
"""Just painted. napari skips pixels that have the brush's value, so that value is never drawn."""
ERASED, CHOSEN = 64, 80

_LINE_PX = 2
_LOW = len(palette.BAND_COLOURS) + 1
_FLAW_VALUES = {flaw: value for value, flaw in enumerate(FLAW_WORDS, 1)}
_DIFFERS = 15
_FAINT_GREY = "#50505080"
_DRAWN = Known.TUMOUR, Known.DYSPLASIA, Known.UNSURE, Known.BENIGN, Known.MODEL_TUMOUR
"""Where two outlines meet, the earlier shows."""
_OUTLINED = table({known: known for known in _DRAWN})


class Style(NamedTuple):
    chosen: Sequence[Focus]
    is_high_power: bool
    heat_shown: bool
    marks_shown: bool
    as_lines: bool
    """Whether outlines are left to be drawn as lines, as a pixel of the layer would make them thick."""


class Drawing:
    """The layers of one window. It is made in the window's thread and drawn in another."""

    def __init__(self, review: SlideReview, window: Window, style: Style) -> None:
        self.window, self.style, self.version = window, style, review.editor.version
        self.layers: dict[str, np.ndarray] = {}
        self.lines: list[tuple[Known, np.ndarray]] = []
        """Outlines in level-0 pixels, if the style asks for lines."""
        self.predictions, self.threshold, self.summary = review.predictions, review.threshold, review.summary
        self.pair, self.difference, self._editor = review.pair, review.difference, review.editor
        self.proposal, self.draft = review.proposal, review.draft

    def draw(self, names: Iterable[str]) -> "Drawing":
        self.layers = {name: OVERLAYS[name].draw(self).astype(np.uint8, copy=False) for name in names}
        return self

    def blank(self) -> np.ndarray:
        return np.zeros(self.window.box.shape, np.uint8)

    @cached_property
    def maps(self) -> Maps:
        if self.predictions is None:
            return Maps(self.blank(), self.blank(), self.blank() + np.uint8(UNSEEN))
        return self.predictions.maps(*self.window)

    @cached_property
    def calls(self) -> np.ndarray:
        """What is known without the reader's marks."""
        if self.predictions is None:
            return self.blank() + np.uint8(Known.NOT_ANALYSED)
        return model_calls(self.maps, self.threshold)

    @cached_property
    def known(self) -> np.ndarray:
        return with_marks(self.calls, self._editor.marks(*self.window))

    @cached_property
    def proposed(self) -> np.ndarray:
        """What accepting the proposal would mark."""
        if self.proposal is None:
            return self.blank()
        return self.proposal.read(*self.window) * ~is_any(self.known, CLASSES)

    @cached_property
    def potentials(self) -> np.ndarray:
        return self.predictions.potentials(*self.window) if self.predictions else np.stack([self.blank()] * 4)

    def outlined(self) -> np.ndarray:
        """What is outlined, without the steps of the predictions' grid once those would show."""
        fine, (box, step) = _OUTLINED[self.known], self.window
        if self.predictions is None or (grid := self.predictions.layout.step)[0] < 1.9 * step:
            return fine
        around = on_grid(box.scale(step), grid).grow(outlines.MARGIN)
        calls = model_calls(self.predictions.maps(around, grid), self.threshold)
        coarse = _OUTLINED[with_marks(calls, self._editor.marks(around, grid))]
        return outlines.smoothed(fine, self.window, coarse, around, grid)


def _probability(drawing: Drawing) -> np.ndarray:
    """The heat map. It makes way for the reader's marks, or the eraser would seem to do nothing."""
    bands = palette.bands(drawing.maps.probability, drawing.threshold) * drawing.style.heat_shown
    bands = bands * (drawing.proposed == 0) if drawing.proposal else bands
    return bands * ~is_any(drawing.known, CLASSES) if drawing.style.marks_shown else bands


def _attention(drawing: Drawing) -> np.ndarray:
    outlined, style = drawing.outlined(), drawing.style
    shown = drawing.known + np.uint8(FAINT * style.is_high_power)
    if style.as_lines:
        drawing.lines = [
            (known, line)
            for known in reversed(_DRAWN)
            for line in outlines.trace(outlined == known, drawing.window)
        ]
    else:
        edge = near_edges(outlined, _LINE_PX) & (outlined > 0)
        shown[edge] = outlined[edge] + np.uint8(OUTLINE)
    if style.chosen and not style.is_high_power:
        chosen = covered_by(style.chosen, *drawing.window) & (drawing.calls == Known.MODEL_TUMOUR.value)
        shown[near_edges(chosen, 1) & ~chosen & (outlined == 0)] = CHOSEN
    return shown


def _changes(drawing: Drawing) -> np.ndarray:
    agreeing = np.where(drawing.calls == Known.MODEL_TUMOUR.value, Known.TUMOUR.value, Known.BENIGN.value)
    return drawing.known * (is_any(drawing.known, CLASSES) & (drawing.known != agreeing))


def _other_reader(drawing: Drawing) -> np.ndarray:
    """Their outlines, dashed; and hatching where the two differ, or on the place being settled."""
    if drawing.pair is None:
        return drawing.blank()
    mine, theirs, is_open = drawing.pair.classes(*drawing.window)
    if drawing.difference is not None:
        is_open &= drawing.difference.covers(*drawing.window, mine, theirs)
    rows, columns = np.ogrid[drawing.window.box.slices]
    dashes = near_edges(theirs, _LINE_PX) & (theirs > 0) & ((rows // 5 + columns // 5) % 2 == 0)
    return np.where(dashes, theirs, (is_open & ((rows + columns) % 14 == 0)) * np.uint8(_DIFFERS))


def _proposal(drawing: Drawing) -> np.ndarray:
    """Hatched, as no mark is: tumour closely and with a black edge, benign sparsely."""
    is_tumour, (rows, columns) = drawing.proposed == Known.TUMOUR.value, np.ogrid[drawing.window.box.slices]
    spacing = np.where(is_tumour, 8, 18) * (3 if drawing.style.is_high_power else 1)
    hatched = drawing.proposed * ((rows - columns) % spacing == 0)
    return np.where(near_edges(is_tumour, _LINE_PX) & is_tumour, np.uint8(OUTLINE), hatched)


def _potential(index: int, drawing: Drawing) -> np.ndarray:
    return palette.bands(drawing.potentials[index] * np.uint16(CERTAIN // 100))


def _band_or_low(probability: np.ndarray) -> np.ndarray:
    band = palette.bands((probability * CERTAIN).astype(int))
    return np.where(band, band, _LOW)


def _patches(drawing: Drawing) -> np.ndarray:
    """Each patch of tissue is framed, and filled by its worst detector's probability."""
    if drawing.predictions is None or drawing.predictions.withheld or not drawing.predictions.layout.scales:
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
    return shown + (near_edges(shown, _LINE_PX) & (shown > 0)) * np.uint8(OUTLINE)


class LayerKind(NamedTuple):
    draw: Callable[[Drawing], np.ndarray]
    colours: dict[int, str]
    opacity: float
    meanings: dict[int, str]
    """What napari's status bar says of each value."""
    hint: str = ""


_BANDS = dict(enumerate(palette.BAND_COLOURS, 1))
_BAND_NAMES = {0: "under 0.5"} | dict(enumerate(palette.band_names(0.5), 1))
_TINTS = {Known.BENIGN: ("14", "00"), Known.MODEL_TUMOUR: ("10", "00")}
_ATTENTION_COLOURS = {
    known + added: palette.COLOURS[known] + alpha
    for known in _DRAWN
    for added, alpha in zip(
        (0, FAINT, OUTLINE, WET), (*_TINTS.get(known, ("38", "0c")), "", "70"), strict=True
    )
} | {ERASED: "transparent", CHOSEN: "#000000"}
_POTENTIAL_HINTS = (
    "Each pixel's own probability.",
    "The same, averaged over each pixel's neighbours.",
    "Each small patch's own probability.",
    "The same, averaged over each patch's neighbours.",
)

OVERLAYS: dict[str, LayerKind] = {
    "Tissue analysed": LayerKind(
        lambda drawing: drawing.maps.content,
        {TISSUE: palette.BAND_COLOURS[2], UNREADABLE: palette.COLOURS[Known.NOT_ANALYSED]},
        0.4,
        {0: "glass", TISSUE: "analysed", UNREADABLE: "could not be read"}
        | dict.fromkeys((UNSEEN, UNFIT), "not analysed"),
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
        {},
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
            value + edge: palette.COLOURS[Known.NOT_ANALYSED] + alpha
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
        {known: palette.COLOURS[known] for known in CLASSES},
        0.8,
        {0: "unchanged"} | {known: KNOWN_WORDS[known] for known in CLASSES},
        "Where your marks disagree with the model.",
    ),
    OTHER_READER: LayerKind(
        _other_reader,
        {int(known): palette.COLOURS[known] for known in CLASSES} | {_DIFFERS: "#000000a0"},
        1.0,
        {},
        "The reader who is chosen under Two readers.",
    ),
    PROPOSAL: LayerKind(
        _proposal,
        {int(known): palette.COLOURS[known] for known in (Known.TUMOUR, Known.BENIGN)} | {OUTLINE: "#000000"},
        1.0,
        {},
        "The outline that your scribbles lead to. It is not yours until you accept it.",
    ),
    drafts.MY_EDIT: LayerKind(drafts.my_edit, {1: palette.COLOURS[Known.TUMOUR]}, 0.6, {}),
    drafts.OLD_MASK: LayerKind(drafts.old_mask, {1: "#000000", 2: "#ffffff"}, 1.0, {}),
    ATTENTION: LayerKind(
        _attention,
        _ATTENTION_COLOURS,
        1.0,
        {known + added: words for known, words in KNOWN_WORDS.items() for added in (0, FAINT, OUTLINE)},
        "The model's attention with your corrections. This is the layer to paint on.",
    ),
}
"""Lowest layer first."""
