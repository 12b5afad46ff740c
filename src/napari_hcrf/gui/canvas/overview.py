"""The map in the canvas's corner: the view, the foci and what has been looked at; and the magnification."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QFrame, QWidget

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.layers.overlays import HIGH_POWER
from napari_hcrf.gui.layers.view import POWERS
from napari_hcrf.gui.panels.parts import STATUS_COLOURS, as_pixmap, button, column, row, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.slides.thumbnail import thumbnail

_SIDES_PX = 140, 190
_MOST_FOCI = 200
_SEEN = 40, 120, 255, 110


class Map(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._current = session, session.current
        self._picture: QPixmap | None = None
        self._scale = 1.0
        self._reading = Latest(self)
        self._reading.done.connect(self._on_read)
        self.setToolTip(
            tooltip(f"Click to go there. Blue is what you have looked at, at {HIGH_POWER}× or more.")
        )
        session.current.switched.connect(self._on_switched)
        for signal in (session.current.view_moved, session.navigator.measured, session.looking.changed):
            signal.connect(self.update)
        self._on_switched()

    def mousePressEvent(self, event: Any) -> None:
        if self._current.view is not None:
            point = np.clip([event.pos().y(), event.pos().x()], 0, (self.height(), self.width()))
            self._current.view.centre_on(point / self._scale)

    def mouseMoveEvent(self, event: Any) -> None:
        self.mousePressEvent(event)

    def paintEvent(self, event: object) -> None:
        painter, seen = QPainter(self), self._session.looking.seen
        painter.fillRect(self.rect(), QColor("white"))
        if self._picture is not None:
            painter.drawPixmap(self.rect(), self._picture)
        if seen is not None and seen.any():
            painter.drawPixmap(self.rect(), as_pixmap(seen[..., None] * np.array(_SEEN, np.uint8)))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for focus in reversed(self._session.navigator.foci[:_MOST_FOCI]):
            place = self._rectangle(focus.box)
            painter.setPen(QPen(QColor(STATUS_COLOURS[focus.status]), 1.5))
            painter.drawEllipse(place.center(), place.width() / 2 + 2, place.height() / 2 + 2)
        painter.setPen(QPen(QColor("black"), 1.5))
        view = self._rectangle(self._current.view_box())
        painter.drawRect(view)
        if 0 < view.width() < 8:  # At high power the view is too small to find.
            middle = view.center()
            painter.setPen(QPen(QColor(0, 0, 0, 110), 1))
            painter.drawLine(QPointF(0, middle.y()), QPointF(self.width(), middle.y()))
            painter.drawLine(QPointF(middle.x(), 0), QPointF(middle.x(), self.height()))
        painter.end()

    def _rectangle(self, box: Box) -> QRectF:
        return QRectF(*np.multiply((box.left, box.top, *box.shape[::-1]), self._scale).tolist())

    def _on_switched(self) -> None:
        self._picture = None
        self._reading.forget()
        if (review := self._current.review) is not None:
            self._scale = float(np.divide(_SIDES_PX, review.slide.shape).min())
            self.setFixedSize(*(max(round(side * self._scale), 1) for side in review.slide.shape[::-1]))
            self._reading.ask(partial(thumbnail, review.slide, 2 * max(_SIDES_PX)))

    def _on_read(self, pixels: np.ndarray) -> None:
        smooth = Qt.TransformationMode.SmoothTransformation
        self._picture = as_pixmap(pixels).scaled(self.size(), Qt.AspectRatioMode.IgnoreAspectRatio, smooth)
        self.update()


class Overview(QFrame):
    def __init__(self, session: Session, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._current, self._canvas, self._wanted = session.current, canvas, False
        self.map, self.power = Map(session), button("", self._fold, "Fold the map away, or bring it back.")
        self.power.setStyleSheet("QPushButton {font-weight: bold; padding: 0; background: transparent}")
        self.powers = {
            power: button(f"{power}×", partial(session.current.set_power, power), f"Key {number}")
            for number, power in enumerate(POWERS, 1)
        }
        self.fit = button("Fit", session.current.viewer.fit_to_view, "Show the whole slide.")
        for each in (*self.powers.values(), self.fit):
            each.setStyleSheet("QPushButton {padding: 2px 1px; min-width: 24px}")
        layout = column(self, self.map, self.power, row(self.fit, *self.powers.values()), margin=3)
        layout.setAlignment(self.map, Qt.AlignmentFlag.AlignCenter)
        layout.setSpacing(2)
        # A click here must not also reach the canvas, and paint.
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setCursor(Qt.CursorShape.ArrowCursor)
        canvas.installEventFilter(self)
        session.current.view_moved.connect(self._show_power)
        session.current.changed.connect(self._place)

    def show_if_wanted(self, wanted: bool) -> None:
        """It is shown while it is wanted and there is a slide."""
        self._wanted = wanted
        self._place()

    def eventFilter(self, watched: QObject | None, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def _fold(self) -> None:
        self.map.setVisible(self.map.isHidden())
        self._place()

    def _place(self) -> None:
        self.setVisible(self._wanted and self._current.review is not None)
        self._show_power()
        self.adjustSize()
        self.move(self._canvas.width() - self.width() - 6, 6)

    def _show_power(self) -> None:
        power = self._current.power
        self.power.setText("No pixel size" if power is None else f"{power:.{int(power < 9.95)}f}×")
        for each in self.powers.values():
            each.setEnabled(power is not None)
