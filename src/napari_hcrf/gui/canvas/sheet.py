"""A clear sheet over the canvas, which hands the mouse to a gesture and draws its lines."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_hcrf.geometry import Pair
from napari_hcrf.gui.gestures import Line
from napari_hcrf.gui.layers.overlays import HIGH_POWER
from napari_hcrf.gui.session import Session

_LEFT = Qt.MouseButton.LeftButton
_MOUSE = {
    QEvent.Type.MouseButtonPress: "press",
    QEvent.Type.MouseButtonDblClick: "press",
    QEvent.Type.MouseMove: "drag",
    QEvent.Type.MouseButtonRelease: "release",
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
        for signal in (session.current.view_moved, session.navigator.measured):
            signal.connect(self.update)
        session.tools.changed.connect(self._on_tool)

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        kind, gesture = event.type(), self._session.tools.gesture
        if kind == QEvent.Type.Resize:
            self.resize(event.size())
        elif kind in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease) and not event.isAutoRepeat():
            if event.key() == Qt.Key.Key_Space:
                self._space_held = kind == QEvent.Type.KeyPress
            elif event.key() == Qt.Key.Key_Escape and gesture is not None:
                gesture.cancel()
                self.update()
        elif kind in _MOUSE and gesture is not None and self._current.view is not None:
            if _MOUSE[kind] == "press":
                self._is_down = event.button() == _LEFT and not self._space_held and self.isVisible()
            if self._is_down:
                self._is_down = kind != QEvent.Type.MouseButtonRelease
                point = self._current.view.from_screen((event.pos().y(), event.pos().x()))
                getattr(gesture, _MOUSE[kind])(point)
                self.update()
                return True
        return False

    def paintEvent(self, event: object) -> None:
        if self._current.view is None or self._current.viewer.dims.ndisplay != 2:
            return
        painter, gesture = QPainter(self), self._session.tools.gesture
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._number_fragments(painter)
        for line in gesture.lines() if gesture else ():
            self._draw(painter, line)
        painter.end()

    def _on_screen(self, points: list[Pair]) -> list[QPointF]:
        assert self._current.view is not None
        return [QPointF(x, y) for y, x in self._current.view.to_screen(np.array(points)).tolist()]

    def _number_fragments(self, painter: QPainter) -> None:
        measures, power = self._session.navigator.measures, self._current.power
        if measures is None or len(measures.fragments) < 2 or (power or 0) >= HIGH_POWER:
            return
        if not self._current.overlays.are_hidden:
            places = self._on_screen([fragment.point for fragment in measures.fragments])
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
