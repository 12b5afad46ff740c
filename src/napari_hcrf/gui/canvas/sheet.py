"""A clear sheet over the canvas, which hands the mouse to a gesture and draws its lines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QKeySequence, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_hcrf.exchange import palette
from napari_hcrf.gui.gestures import Gesture, Line
from napari_hcrf.gui.layers.overlays import HIGH_POWER
from napari_hcrf.gui.session import Session

_LEFT = Qt.MouseButton.LeftButton
_MOUSE = {
    QEvent.Type.MouseButtonPress: "press",
    QEvent.Type.MouseButtonDblClick: "double_click",
    QEvent.Type.MouseMove: "drag",
    QEvent.Type.MouseButtonRelease: "release",
}
_KEYS = {
    Qt.Key.Key_Escape: "cancel",
    Qt.Key.Key_Return: "confirm",
    Qt.Key.Key_Enter: "confirm",
    Qt.Key.Key_Backspace: "step_back",
}


def draw_tag(painter: QPainter, at: QPointF, words: str, colour: str = "#202020") -> None:
    """White words on a small plate whose corner is at a point."""
    size = painter.fontMetrics().size(0, words)
    plate = QRectF(at.x(), at.y(), size.width() + 8, size.height() + 2)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colour))
    painter.drawRoundedRect(plate, 3, 3)
    painter.setPen(QColor("white"))
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, words)


class Sheet(QWidget):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._session, self._current, self._canvas = session, session.current, canvas
        self._is_down = self._space_held = False
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        for signal in (
            session.current.view_moved,
            session.navigator.measured,
            session.current.overlays.drawn,
        ):
            signal.connect(self.update)
        session.tools.changed.connect(self._on_tool)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.resize(event.size())
        elif kind in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease) and event.key() == Qt.Key.Key_Space:
            self._space_held = kind == QEvent.Type.KeyPress or event.isAutoRepeat()
        elif (gesture := self._session.tools.gesture) is not None and self.isVisible():
            if kind in _MOUSE:
                return self._on_mouse(gesture, event)
            if kind in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
                is_undo = gesture.has_steps and event.matches(QKeySequence.StandardKey.Undo)
                if (name := "step_back" if is_undo else _KEYS.get(event.key())) is None:
                    return False
                if kind == QEvent.Type.KeyPress:
                    getattr(gesture, name)()
                    self.update()
                event.accept()
                return True
        return False

    def showEvent(self, event: object) -> None:
        self._current.overlays.leave_lines(True)

    def hideEvent(self, event: object) -> None:
        self._current.overlays.leave_lines(False)

    def paintEvent(self, event: object) -> None:
        if self._current.view is None or self._current.viewer.dims.ndisplay != 2:
            return
        painter, gesture = QPainter(self), self._session.tools.gesture
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._draw_outlines(painter)
        self._number_fragments(painter)
        for line in gesture.lines() if gesture else ():
            self._draw(painter, line)
        painter.end()

    def _on_mouse(self, gesture: Gesture, event: Any) -> bool:
        """Tell whether the event was the gesture's. With Space held or another button, it is napari's."""
        if self._current.view is None:
            return False
        name, point = _MOUSE[event.type()], self._current.view.from_screen((event.pos().y(), event.pos().x()))
        if name in ("press", "double_click"):
            self._is_down = event.button() == _LEFT and not self._space_held
        taken = self._is_down
        if taken:
            self._is_down = name != "release"
            self._canvas.setFocus()
            getattr(gesture, name)(point)
        elif name == "drag":
            gesture.hover(point)
        self.update()
        return taken

    def _draw_outlines(self, painter: QPainter) -> None:
        drawing = self._current.overlays.drawing
        for known, line in drawing.lines if drawing and drawing.style.marks_shown else ():
            painter.setPen(QPen(QColor(palette.COLOURS[known]), 1.6))
            painter.drawPolyline(QPolygonF(self._on_screen(line)))

    def _on_screen(self, points: ArrayLike) -> list[QPointF]:
        assert self._current.view is not None
        return [QPointF(x, y) for y, x in self._current.view.to_screen(np.array(points)).tolist()]

    def _number_fragments(self, painter: QPainter) -> None:
        measures, power = self._session.navigator.measures, self._current.power
        if measures is None or len(measures.fragments) < 2 or (power or 0) >= HIGH_POWER:
            return
        if not self._current.overlays.are_hidden:
            places = self._on_screen(
                [(fragment.box.top, fragment.box.left) for fragment in measures.fragments]
            )
            for fragment, place in zip(measures.fragments, places, strict=True):
                draw_tag(painter, place, f"{fragment.number}{' left out' * fragment.excluded}")

    def _draw(self, painter: QPainter, line: Line) -> None:
        points = self._on_screen(line.points)
        painter.setBrush(QColor(line.colour))
        for colour, width in (("white", 4), (line.colour, 2)):
            painter.setPen(QPen(QColor(colour), width))
            painter.drawPolyline(QPolygonF(points))
            for point in points if line.handles else ():
                painter.drawEllipse(point, 2.5, 2.5)
        if line.words:
            draw_tag(painter, points[-1] + QPointF(10, 10), line.words)

    def _on_tool(self) -> None:
        if self._session.tools.gesture is not None:
            self._canvas.setCursor(Qt.CursorShape.CrossCursor)
        elif (
            self._canvas.cursor().shape() == Qt.CursorShape.CrossCursor
            and self._session.tools.in_hand == "pan_zoom"
        ):
            self._canvas.unsetCursor()
        self.update()
