"""Turns what napari's brush, eraser, polygon and fill do to the attention layer into stored corrections.

Strokes are found by comparing the layer with what was last drawn, which needs none of napari's history.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal
from skimage import segmentation

from napari_hcrf.geometry import Box, Pair
from napari_hcrf.gui import private
from napari_hcrf.gui.background import delay
from napari_hcrf.gui.layers.drawing import OUTLINE, WET, Drawing
from napari_hcrf.gui.layers.view import Window
from napari_hcrf.review import hand_tools
from napari_hcrf.review.known import CLASSES, Known, table, with_marks
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp

_OWN_METHODS = "undo", "redo", "fill", "paint_polygon"
_CLASS_OF = table({known: known for known in CLASSES} | {Known.MODEL_TUMOUR: Known.TUMOUR}, rest=Known.BENIGN)


def _marks_of(labels: Any) -> np.ndarray:
    """The class that a value of the layer paints, however it was picked."""
    return _CLASS_OF[np.asarray(labels) % OUTLINE]


def mark_polygon(review: SlideReview, corners: Sequence[Pair], mark: Mark, window: Window) -> None:
    """Mark inside level-0 corners, as finely as a window shows them."""
    area = Region(polygons=(tuple(corners),))
    preview = Stamp.over(*window, area.mask(*window) * np.uint8(mark))
    hand_tools.mark_area(review, area, mark, window.step, preview)


def _swap_labels(layer: Any) -> None:
    layer.selected_label = WET + (Mark.BENIGN if layer.selected_label == WET + Mark.TUMOUR else Mark.TUMOUR)


class Painter(QObject):
    edited = Signal()

    def __init__(self, parent: QObject, layer: Any) -> None:
        super().__init__(parent)
        self.layer = layer
        self._review: SlideReview | None = None
        self._window: Window | None = None
        self._drawing: Drawing | None = None
        self._before = np.array(layer.data)
        # napari announces some edits just before it makes them.
        self._soon = delay(self, 0, self.commit)
        layer.events.paint.connect(self._on_paint)
        layer.events.selected_label.connect(self._tidy)
        layer.events.preserve_labels.connect(self._tidy)
        layer.selected_label = WET + Mark.TUMOUR
        layer.bind_key("X", _swap_labels)
        # napari's history is of one window, and its fill and polygon end at that window's edge.
        for name in _OWN_METHODS:
            setattr(layer, name, getattr(self, name))

    @property
    def mid_stroke(self) -> bool:
        return private.is_mid_stroke(self.layer)

    def close(self) -> None:
        self.hold(None, None)
        self.layer.events.paint.disconnect(self._on_paint)
        self.layer.events.selected_label.disconnect(self._tidy)
        self.layer.events.preserve_labels.disconnect(self._tidy)
        for name in _OWN_METHODS:
            delattr(self.layer, name)
        self.deleteLater()

    def hold(
        self, review: SlideReview | None, drawing: Drawing | None, redraw: Callable[[], object] = lambda: None
    ) -> None:
        """Save what was painted, then let `redraw` fill the layer with this drawing."""
        self.commit()
        polygon = private.polygon_in_progress(self.layer)
        corners = self._on_slide(polygon.points) if polygon.points and review is self._review else []
        window = drawing.window if drawing else None
        self._review, self._window, self._drawing = review, window, drawing
        redraw()
        self._before = np.array(self.layer.data)
        if polygon.points:
            polygon.points = (
                (np.divide(corners, window.step) - window.box[:2]).tolist() if window and corners else []
            )

    def commit(self) -> None:
        if self._review is not None and (stamp := self._take()) is not None:
            # Going round a focus with the eraser trims it, so only the brush closes loops.
            gap_px = 2 * int(self.layer.brush_size) if self.layer.mode == "paint" else None
            hand_tools.stroke(self._review, stamp, gap_px)
            self.edited.emit()

    def undo(self) -> None:
        self._step_history("undo")

    def redo(self) -> None:
        self._step_history("redo")

    def fill(self, coord: Any, new_label: int, refresh: bool = True) -> None:
        self.commit()
        pixel = tuple(np.round(coord).astype(int))
        if (
            self._review is None
            or self._drawing is None
            or not Box.of(self._before.shape).clip(Box(*pixel, *np.add(pixel, 1))).area
        ):
            return
        # The layer has outlines in it, so the preview is made from what is known.
        box, step = self._drawing.window
        known = with_marks(self._drawing.calls, self._review.editor.marks(box, step))
        clicked, mark = Known(int(known[pixel])), Mark(int(_marks_of(new_label)))
        preview = Stamp.over(box, step, segmentation.flood(known, pixel, connectivity=1) * np.uint8(mark))
        (point,) = self._on_slide([np.add(pixel, 0.5)])
        hand_tools.fill(self._review, point, clicked, mark, preview)
        self.edited.emit()

    def paint_polygon(self, points: Any, new_label: int) -> None:
        """`points` count from the corner of the layer's first pixel."""
        self.commit()
        if self._review is not None and self._window is not None:
            mark_polygon(self._review, self._on_slide(points), Mark(int(_marks_of(new_label))), self._window)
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
        """There is one label for each class, however the user picks it."""
        if self.layer.selected_label != (wet := WET + int(_marks_of(self.layer.selected_label))):
            self.layer.selected_label = wet
        if self.layer.preserve_labels:
            self.layer.preserve_labels = False
