"""Turns what napari's brush, eraser, polygon and fill do to the attention layer into stored corrections.

Strokes are found by comparing the layer with what was last drawn, which needs none of napari's history.
This is the one module that reads private state of a layer: whether a stroke or a polygon is under way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import delay
from napari_hcrf.gui.layers.drawing import ERASED, OUTLINE, WET_BENIGN, WET_TUMOUR
from napari_hcrf.gui.layers.view import Window
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp

_BENIGN_LABELS = Mark.NONE, Mark.BENIGN, Mark.BENIGN + OUTLINE, ERASED, WET_BENIGN
_OWN_METHODS = "undo", "redo", "fill", "paint_polygon"


def _marks_of(labels: Any) -> np.ndarray:
    return np.where(np.isin(labels, _BENIGN_LABELS), np.uint8(Mark.BENIGN), np.uint8(Mark.TUMOUR))


def _swap_labels(layer: Any) -> None:
    layer.selected_label = WET_BENIGN if layer.selected_label == WET_TUMOUR else WET_TUMOUR


class Painter(QObject):
    edited = Signal()

    def __init__(self, parent: QObject, layer: Any) -> None:
        super().__init__(parent)
        self.layer = layer
        self._review: SlideReview | None = None
        self._window: Window | None = None
        self._before = np.array(layer.data)
        # napari announces some edits just before it makes them.
        self._soon = delay(self, 0, self.commit)
        layer.events.paint.connect(self._on_paint)
        layer.events.selected_label.connect(self._tidy)
        layer.events.preserve_labels.connect(self._tidy)
        layer.selected_label = WET_TUMOUR
        layer.bind_key("X", _swap_labels)
        # napari's history is of one window, and its fill and polygon end at that window's edge.
        for name in _OWN_METHODS:
            setattr(layer, name, getattr(self, name))

    @property
    def mid_stroke(self) -> bool:
        return bool(self.layer._block_history)

    def close(self) -> None:
        self.hold(None, None)
        self.layer.events.paint.disconnect(self._on_paint)
        self.layer.events.selected_label.disconnect(self._tidy)
        self.layer.events.preserve_labels.disconnect(self._tidy)
        for name in _OWN_METHODS:
            delattr(self.layer, name)
        self.deleteLater()

    def hold(
        self, review: SlideReview | None, window: Window | None, redraw: Callable[[], object] = lambda: None
    ) -> None:
        """Save what was painted, then let `redraw` fill the layer with this window."""
        self.commit()
        polygon = self.layer._overlays["polygon"]
        corners = self._on_slide(polygon.points) if polygon.points and review is self._review else []
        self._review, self._window = review, window
        redraw()
        self._before = np.array(self.layer.data)
        if polygon.points:
            polygon.points = (
                (np.divide(corners, window.step) - window.box[:2]).tolist() if window and corners else []
            )

    def commit(self) -> None:
        if self._review is not None and (stamp := self._take()) is not None:
            self._review.editor.add("erase" if stamp.marks.max() == Mark.BENIGN else "paint", [stamp])
            self.edited.emit()

    def undo(self) -> None:
        self._step_history("undo")

    def redo(self) -> None:
        self._step_history("redo")

    def fill(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        self.commit()
        pixel = tuple(np.round(coord).astype(int))
        if self._review is None or not all(
            0 <= at < size for at, size in zip(pixel, self._before.shape, strict=True)
        ):
            return
        clicked = int(self._before[pixel]) % OUTLINE
        type(self.layer).fill(self.layer, coord, new_label, refresh)
        if self.layer.contiguous and clicked <= Mark.MODEL_TUMOUR and (preview := self._take()) is not None:
            (point,) = self._on_slide([np.add(pixel, 0.5)])
            self._review.fill(point, clicked, Mark(int(_marks_of(new_label))), preview)
            self.edited.emit()

    def paint_polygon(self, points: Any, new_label: int) -> None:
        pixels = np.floor(points)
        beyond = (pixels < 0).any() or (pixels >= self._before.shape).any()
        if beyond:
            self.commit()
        type(self.layer).paint_polygon(self.layer, points, new_label)
        if beyond and self._review is not None and self._window is not None:
            area, mark = (
                Region(polygons=(tuple(self._on_slide(pixels + 0.5)),)),
                Mark(int(_marks_of(new_label))),
            )
            kind = "paint" if mark == Mark.TUMOUR else "erase"
            self._review.mark_area(kind, area, mark, self._window.step, self._take())
            self.edited.emit()

    def _take(self) -> Stamp | None:
        """What has been painted since the last look."""
        painted = np.asarray(self.layer.data)
        if self._window is None or painted.shape != self._before.shape:
            return None
        changed = painted != self._before
        box = Box.around(changed)
        if not box.area:
            return None
        marks = _marks_of(painted[box.slices]) * changed[box.slices]
        self._before[box.slices] = painted[box.slices]
        return Stamp.over(box.shift(*self._window.box[:2]), self._window.step, marks)

    def _on_slide(self, points: Any) -> list[tuple[float, float]]:
        assert self._window is not None
        return [tuple(point) for point in (np.add(points, self._window.box[:2]) * self._window.step).tolist()]

    def _step_history(self, direction: str) -> None:
        if self._review is not None and not self.mid_stroke:
            self.commit()
            getattr(self._review.editor, direction)()
            self.edited.emit()

    def _on_paint(self, _: object) -> None:
        self._soon.start()

    def _tidy(self, _: object) -> None:
        """There are two labels to paint with, however the user picks one."""
        if self.layer.selected_label not in (WET_TUMOUR, WET_BENIGN):
            self.layer.selected_label = (
                WET_BENIGN if self.layer.selected_label in _BENIGN_LABELS else WET_TUMOUR
            )
        if self.layer.preserve_labels:
            self.layer.preserve_labels = False
