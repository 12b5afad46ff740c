"""The view that draws the worklist's lines. Only lines in sight are measured and given thumbnails."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from qtpy.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QObject, QPointF, QRect, Qt, Signal
from qtpy.QtGui import QColor, QFont, QFontMetrics, QPainter, QPixmap, QTextLayout, QTextOption
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QStyle,
    QStyledItemDelegate,
    QTableView,
    QWidget,
)

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.panels.parts import VERDICT_COLOURS, as_pixmap, keyless
from napari_hcrf.gui.panels.slide_lines import Cell, Line, SlideLines
from napari_hcrf.review.cases import Case
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.thumbnail import thumbnail

_THUMBNAIL_PX = 52
_GAP_PX = 4
_TEXT_LEFT_PX = _THUMBNAIL_PX + 3 * _GAP_PX
_COLOURS: dict[Any, str] = dict(VERDICT_COLOURS.items())
# See-through, so that they suit either theme.
_GREY, _CHOSEN, _SHOWN = QColor(128, 128, 128, 60), QColor(30, 136, 229, 70), QColor(30, 136, 229)
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


class Thumbnails(QObject):
    """Makes the thumbnails that are wanted now, one at a time, off the window's thread."""

    made = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.pictures: LRUCache[Path, QPixmap | None] = LRUCache(1000)
        self._wanted: list[Path] = []
        self._thread = Latest(self)
        self._thread.done.connect(self._on_done)

    def want(self, paths: list[Path]) -> None:
        self._wanted = [path for path in paths if path not in self.pictures]
        if self._wanted and not self._thread.busy:
            path = self._wanted[0]
            self.pictures[path] = None  # so one that fails is not tried over and over
            self._thread.ask(lambda: (path, _thumbnail_of(path)))

    def forget(self) -> None:
        """Drop those that were made, as the files may have changed since."""
        self.pictures.clear()

    def _on_done(self, made: tuple[Path, np.ndarray | None]) -> None:
        path, pixels = made
        self.pictures[path] = None if pixels is None else as_pixmap(pixels)
        self.made.emit()
        self.want(self._wanted)


def _thumbnail_of(path: Path) -> np.ndarray | None:
    try:
        with open_slide(path) as slide:
            return thumbnail(slide, 2 * _THUMBNAIL_PX)  # for screens of twice the density
    except HcrfError:  # The row gives the cause.
        return None


class SlideList(QTableView):
    def __init__(self, lines: SlideLines) -> None:
        super().__init__()
        self.lines, self.thumbnails = lines, Thumbnails(self)
        self.shown: Path | None = None
        self._chosen: set[tuple[Case, Path | None]] = set()
        self._is_moving = False
        self._painter = _LinePainter(self)
        # Before the view's own connections, which drop the selection of lines that move.
        lines.rowsAboutToBeRemoved.connect(self._on_moving)
        lines.modelAboutToBeReset.connect(self._on_moving)
        keyless(self).setModel(lines)
        across, down, bar = self.horizontalHeader(), self.verticalHeader(), self.verticalScrollBar()
        port, selection = self.viewport(), self.selectionModel()
        assert across is not None and down is not None and bar and port and selection
        self._bar, self._port, self._selection = bar, port, selection
        self.setItemDelegate(self._painter)
        self.setShowGrid(False)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # The names' wrap stays put.
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.setMinimumHeight(80)
        across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        across.hide()
        down.setDefaultSectionSize(_THUMBNAIL_PX + 2 * _GAP_PX)
        down.hide()
        self._bar.valueChanged.connect(self._fit)
        self._selection.selectionChanged.connect(self._on_chosen)
        self.thumbnails.made.connect(self._port.update)
        lines.updated.connect(self._on_updated)

    def chosen(self) -> list[Line]:
        return [self.lines.lines[index.row()] for index in self._selection.selectedIndexes()]

    def mark_shown(self, case: Case | None, path: Path | None) -> None:
        """Choose the slide that is on show, and bring it into sight with its case's heading."""
        self.shown = path
        self.clearSelection()
        if case is not None and (place := self.lines.place_of(case, path)) is not None:
            heading = self.lines.place_of(case, None)
            self.scrollTo(self.lines.index(place if heading is None else heading))
            self.setCurrentIndex(self.lines.index(place))
            self._fit()
            self.scrollTo(self.lines.index(place))
        self._port.update()

    def headings(self) -> QWidget:
        """The columns' headings, to go above the list."""
        made = QWidget()
        layout = QHBoxLayout(made)
        layout.setContentsMargins(_TEXT_LEFT_PX, 0, self._bar.sizeHint().width(), 0)
        for words in ("Model", "Me"):
            layout.addWidget(QLabel(words), 1, Qt.AlignmentFlag.AlignCenter)
        return made

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit()

    def _on_moving(self) -> None:
        self._is_moving = True
        self.setAutoScroll(False)

    def _on_chosen(self) -> None:
        if not self._is_moving:
            self._chosen = {(line.case, line.path) for line in self.chosen()}

    def _on_updated(self) -> None:
        """Choose again the lines that were chosen, wherever they now are."""
        if self._is_moving:
            selection = QItemSelection()
            for case, path in self._chosen:
                if (place := self.lines.place_of(case, path)) is not None:
                    selection.select(self.lines.index(place), self.lines.index(place))
            self._selection.select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
            self._is_moving = False
            self.setAutoScroll(True)
        self._fit()

    def _fit(self) -> None:
        """Give the lines in sight the height that their names need, and ask for their thumbnails."""
        lines, room, paths = self.lines.lines, self._port.height(), []
        place = max(self.rowAt(0), 0)
        while self.isVisible() and room > 0 and place < len(lines):
            line = lines[place]
            height = self._painter.height_of(line, self._port.width())
            self.setRowHeight(place, height)
            paths += [line.path] if line.path else []
            room, place = room - height, place + 1
        self.thumbnails.want(paths)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._fit()


class _LinePainter(QStyledItemDelegate):
    """A line is a thumbnail beside its whole name, the two verdicts, and the score with the model's name."""

    def __init__(self, view: SlideList) -> None:
        super().__init__(view)
        self._view = view

    def height_of(self, line: Line, width: int) -> int:
        name, small = self._name(line, width), QFontMetrics(self._small_font()).height()
        text = math.ceil(name.boundingRect().height()) + small + 4 + 2 * _GAP_PX
        return text + 2 if line.is_heading else max(text + small, _THUMBNAIL_PX + 2 * _GAP_PX)

    def paint(self, painter: Any, option: Any, index: QModelIndex) -> None:
        line, box = self._view.lines.lines[index.row()], option.rect
        ink = self._view.palette().text().color()
        painter.save()
        painter.setClipRect(box)
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if line.is_heading:
            painter.fillRect(box, _GREY)
        if line.is_heading or line.case.is_alone:
            painter.fillRect(box.x(), box.y(), box.width(), 1, QColor("grey"))
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(box, _CHOSEN)
        if line.path is not None and line.path == self._view.shown:
            painter.fillRect(box.x(), box.y(), _GAP_PX, box.height(), _SHOWN)
        if line.path and (picture := self._view.thumbnails.pictures.get(line.path)):
            square = QRect(box.x() + 2 * _GAP_PX, box.y() + _GAP_PX, _THUMBNAIL_PX, _THUMBNAIL_PX)
            fitted = QRect(
                square.topLeft(), picture.size().scaled(square.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            fitted.moveCenter(square.center())
            painter.drawPixmap(fitted, picture)
        painter.setPen(ink)
        name = self._name(line, box.width())
        name.draw(painter, QPointF(box.x() + _name_left(line), box.y() + _GAP_PX))
        painter.setFont(self._small_font())
        metrics, left = painter.fontMetrics(), box.x() + _TEXT_LEFT_PX
        top, width = box.y() + _GAP_PX + math.ceil(name.boundingRect().height()) + 1, box.right() - left
        plate = QRect(left, top, width // 2 - _GAP_PX, metrics.height() + 2)
        _draw_cell(painter, plate, line.model, ink)
        _draw_cell(painter, plate.translated(width // 2, 0), line.reader, ink)
        if line.is_heading:
            detail = QRect(box.x() + _GAP_PX, top, _TEXT_LEFT_PX - _GAP_PX, plate.height())
        else:
            detail = QRect(left, plate.bottom() + 2, width, metrics.height())
        painter.setPen(ink)
        painter.drawText(
            detail, _LEFT, metrics.elidedText(line.detail, Qt.TextElideMode.ElideRight, detail.width())
        )
        painter.restore()

    def _small_font(self) -> QFont:
        font = QFont(self._view.font())
        font.setPixelSize(max(round(QFontMetrics(font).height() * 0.78), 11))
        return font

    def _name(self, line: Line, width: int) -> QTextLayout:
        """The name as plain text, over as many lines as it needs."""
        font, wrap = QFont(self._view.font()), QTextOption()
        font.setBold(line.is_heading)
        wrap.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        layout = QTextLayout(line.name.replace("_", "_\N{ZERO WIDTH SPACE}"), font)
        layout.setTextOption(wrap)
        layout.beginLayout()
        top = 0.0
        while (part := layout.createLine()).isValid():
            part.setLineWidth(max(width - _name_left(line) - _GAP_PX, _THUMBNAIL_PX))
            part.setPosition(QPointF(0, top))
            top += part.height()
        layout.endLayout()
        return layout


def _name_left(line: Line) -> int:
    return _GAP_PX if line.is_heading else _TEXT_LEFT_PX


def _draw_cell(painter: QPainter, plate: QRect, cell: Cell, ink: QColor) -> None:
    colour = _COLOURS.get(cell.verdict)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colour) if colour else _GREY)
    painter.drawRoundedRect(plate, 3, 3)
    painter.setPen(QColor("white") if colour else ink)
    painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, cell.words)
