"""The Scribble tool's gesture. It draws strokes, and leaves the rest to `scribbling`."""

from collections.abc import Callable

from qtpy.QtCore import QObject, Signal

from napari_hcrf.exchange import palette
from napari_hcrf.geometry import Pair
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.gestures import Gesture, Line
from napari_hcrf.review.known import Known
from napari_hcrf.review.scribbles import Stroke
from napari_hcrf.store.stamps import Mark

_TWO_CLASSES = "Scribbles teach only tumour and benign, so choose one of those."


class _Events(QObject):
    stroked = Signal()
    """A stroke was added or taken back, or all were dropped."""
    confirmed = Signal()


class Scribble(Gesture):
    """The strokes stay with the slide's review, so they outlast a change of tool."""

    def __init__(self, current: CurrentSlide, mark: Callable[[], Mark]) -> None:
        super().__init__(current, mark)
        self.events = _Events()
        self._wet: Stroke | None = None

    @property
    def has_steps(self) -> bool:
        return bool(self._strokes)

    def press(self, point: Pair) -> None:
        if self.mark() in (Mark.TUMOUR, Mark.BENIGN):
            self._wet = Stroke((point,), self.mark() == Mark.TUMOUR, self.current.view_box())
        else:
            self.current.say(_TWO_CLASSES)

    def drag(self, point: Pair) -> None:
        if self._wet is not None and point != self._wet.points[-1]:
            self._wet = self._wet._replace(points=(*self._wet.points, point))

    def release(self, point: Pair) -> None:
        self.drag(point)
        if self._wet is not None:
            self._keep((*self._strokes, self._wet))

    def confirm(self) -> None:
        if self._wet is None:
            self.events.confirmed.emit()

    def step_back(self) -> None:
        self._keep(self._strokes if self._wet else self._strokes[:-1])

    def cancel(self) -> None:
        self._keep(())

    def lines(self) -> list[Line]:
        strokes = () if self.current.overlays.are_hidden else self._strokes
        return [
            Line(
                list(stroke.points),
                palette.COLOURS[Known.TUMOUR if stroke.is_tumour else Known.BENIGN],
                handles=len(stroke.points) == 1,
            )
            for stroke in filter(None, (*strokes, self._wet))
        ]

    @property
    def _strokes(self) -> tuple[Stroke, ...]:
        return self.current.review.strokes if self.current.review else ()

    def _keep(self, strokes: tuple[Stroke, ...]) -> None:
        self._wet = None
        if self.current.review is not None:
            self.current.review.strokes = strokes
            self.events.stroked.emit()
