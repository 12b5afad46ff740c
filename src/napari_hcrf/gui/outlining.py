"""The gestures that outline an area and mark it: lasso, polygon and wand."""

import math
from collections.abc import Callable

import numpy as np

from napari_hcrf.errors import SlideError
from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.gestures import Gesture, Line
from napari_hcrf.gui.layers.outlines import trace
from napari_hcrf.gui.layers.painting import mark_polygon
from napari_hcrf.gui.layers.view import Window
from napari_hcrf.review import hand_tools
from napari_hcrf.review.known import Known
from napari_hcrf.review.wand import wand
from napari_hcrf.store.stamps import Mark, Stamp

_GRAB_PX = 9
_WAND_PX = 60


class _Outline(Gesture):
    def __init__(self, current: CurrentSlide, mark: Callable[[], Mark]) -> None:
        super().__init__(current, mark)
        self.corners: list[Pair] = []

    @property
    def colour(self) -> str:
        return palette.COLOURS[Known(self.mark())]

    def confirm(self) -> None:
        corners, self.corners, view = self.corners, [], self.current.view
        if len(corners) >= 3 and view is not None:
            self.current.edit(lambda review: mark_polygon(review, corners, self.mark(), view.window(None)))

    def cancel(self) -> None:
        self.corners = []


class Lasso(_Outline):
    def press(self, point: Pair) -> None:
        self.corners = [point]

    def drag(self, point: Pair) -> None:
        self.corners += [point] * bool(self.corners)

    def release(self, point: Pair) -> None:
        self.confirm()

    def lines(self) -> list[Line]:
        return [Line([*self.corners, self.corners[0]], self.colour)] if self.corners else []


class Polygon(_Outline):
    """A click adds a corner, and dragging one moves it. A click on the first closes it."""

    _held: int | None = None
    _pressed: Pair | None = None
    """Where the button went down on an existing corner, until the mouse leaves there."""
    _cursor: Pair | None = None

    @property
    def has_steps(self) -> bool:
        return bool(self.corners)

    def press(self, point: Pair) -> None:
        near = [at for at, corner in enumerate(self.corners) if self._is_near(corner, point)]
        self._held, self._pressed = (near[0], point) if near else (len(self.corners), None)
        self.corners += [point] * (not near)

    def drag(self, point: Pair) -> None:
        if self._held is not None and not (self._pressed and self._is_near(self._pressed, point, 3)):
            self.corners[self._held], self._pressed, self._cursor = point, None, None

    def release(self, point: Pair) -> None:
        if self._held == 0 and self._pressed:
            self.confirm()
        self._held = None

    def hover(self, point: Pair) -> None:
        self._cursor = point

    def double_click(self, point: Pair) -> None:
        self.confirm()

    def confirm(self) -> None:
        if len(self.corners) >= 3:
            self._held = None
            super().confirm()

    def step_back(self) -> None:
        self.corners, self._held = self.corners[:-1], None

    def cancel(self) -> None:
        self.corners, self._held = [], None

    def lines(self) -> list[Line]:
        if not self.corners:
            return []
        onward = [Line([self.corners[-1], self._cursor], self.colour)] if self._cursor else []
        return [*onward, Line(self.corners, self.colour, handles=True)]

    def _is_near(self, one: Pair, other: Pair, screen_px: int = _GRAB_PX) -> bool:
        view = self.current.view
        return view is not None and math.dist(one, other) <= screen_px * view.per_screen_px()


class Wand(_Outline):
    """It gathers what looks like the tissue under the mouse, at the view's magnification."""

    _gathered: tuple[Window, np.ndarray] | None = None
    _traced: tuple[np.ndarray, ...] = ()

    def press(self, point: Pair) -> None:
        if self.current.view is not None:
            window = self.current.view.window(None)
            self._gathered, self.corners = (window, np.zeros(window.box.shape, bool)), []
            self.drag(point)

    def drag(self, point: Pair) -> None:
        if self._gathered is None or self.current.review is None:
            return
        window, mask = self._gathered
        row, column = (int(at // window.step) for at in point)
        if self.corners and math.dist(self.corners[-1], (row, column)) < _WAND_PX / 8:
            return
        self.corners.append((row, column))
        square = Box(row, column, row + 1, column + 1).grow(_WAND_PX)
        if (part := square.clip(window.box)).area:
            try:
                found = wand(self.current.review.slide.read(square, (window.step, window.step)))
            except SlideError:  # The viewer itself shows what cannot be read.
                return
            mask[part.within(window.box).slices] |= found[part.within(square).slices]
            self._traced = tuple(trace(mask, window))

    def release(self, point: Pair) -> None:
        if self._gathered is not None:
            window, mask = self._gathered
            stamp = Stamp.over(*window, mask * np.uint8(self.mark()))
            self.current.edit(lambda review: hand_tools.stroke(review, stamp, loop_gap_px=4))
        self.cancel()

    def confirm(self) -> None:
        """Letting go of the button does that."""

    def cancel(self) -> None:
        self._gathered, self._traced = None, ()

    def lines(self) -> list[Line]:
        return [Line(line.tolist(), self.colour) for line in self._traced]
