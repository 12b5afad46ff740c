"""Tools that follow the mouse themselves. Points are (row, column) in the slide's level-0 pixels."""

import math
from collections.abc import Callable
from typing import NamedTuple

from napari_hcrf.geometry import Pair
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.store.stamps import Mark


class Line(NamedTuple):
    """What a gesture shows over the slide."""

    points: list[Pair]
    colour: str
    words: str = ""
    handles: bool = False
    """Whether each point is drawn too."""


class Gesture:
    """Gets the left button's events while it is in hand. It lasts until the tool or the slide changes."""

    def __init__(self, current: CurrentSlide, mark: Callable[[], Mark]) -> None:
        self.current, self.mark = current, mark

    @property
    def has_steps(self) -> bool:
        """Whether Ctrl+Z should do as Backspace does, and leave the stored actions alone."""
        return False

    def press(self, point: Pair) -> None:
        """The button went down."""

    def drag(self, point: Pair) -> None:
        """The mouse moved with the button down."""

    def release(self, point: Pair) -> None:
        """The button came up."""

    def hover(self, point: Pair) -> None:
        """The mouse moved with the button up."""

    def double_click(self, point: Pair) -> None:
        """It stands in for the second press."""
        self.press(point)

    def confirm(self) -> None:
        """Enter was pressed."""

    def step_back(self) -> None:
        """Backspace was pressed."""

    def cancel(self) -> None:
        """Escape was pressed."""

    def lines(self) -> list[Line]:
        return []


class Ruler(Gesture):
    ends: tuple[Pair, Pair] | None = None

    def press(self, point: Pair) -> None:
        self.ends = point, point

    def drag(self, point: Pair) -> None:
        if self.ends is not None:
            self.ends = self.ends[0], point

    def release(self, point: Pair) -> None:
        self.drag(point)

    def cancel(self) -> None:
        self.ends = None

    def lines(self) -> list[Line]:
        if self.ends is None or self.ends[0] == self.ends[1]:
            return []
        spacing_um = self.current.spacing_um
        sides = ((a - b) * size for a, b, size in zip(*self.ends, spacing_um or (1, 1), strict=True))
        length = math.hypot(*sides)
        words = f"{length / 1000:.{2 if length >= 1000 else 3}f} mm" if spacing_um else f"{length:.0f} px"
        return [Line(list(self.ends), "black", words, handles=True)]
