"""Small pieces that the panels share."""

import html
from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.review.foci import FocusStatus

WHOLE, IN_VIEW, DRAWN = "Whole slide", "What is in view", "Drawn shapes"

# Each is dark enough for white text, so it reads the same in either theme.
VERDICT_COLOURS: dict[Verdict, str] = {
    "abnormal": "#b3261e",
    "review": "#9a5b00",
    "normal": "#22703a",
    "not-assessable": "#5b6270",
}
STATUS_COLOURS: dict[FocusStatus, str] = {
    "open": "#00707d",
    "partly reviewed": VERDICT_COLOURS["review"],
    "accepted": VERDICT_COLOURS["abnormal"],
    "rejected": "#1449c0",
    "marked": VERDICT_COLOURS["not-assessable"],
}
ALARM = f"background: {VERDICT_COLOURS['abnormal']}; color: white; border-radius: 3px; padding: 4px"


def as_text(label: QLabel) -> QLabel:
    """Names and notes stay text, and a long one cannot widen the dock."""
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    policy.setHeightForWidth(True)
    label.setSizePolicy(policy)
    return label


def label(text: str = "") -> QLabel:
    return as_text(QLabel(text))


def tooltip(text: str) -> str:
    return f"<qt>{html.escape(text).replace(chr(10), '<br>')}</qt>" if text else ""


def keyless(widget: Any) -> Any:
    """Leave the keyboard with the slide, so that the review keys work after a click in the dock."""
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


def compact(box: Any) -> Any:
    """Make a combo box keyless, and keep a long choice from widening the dock."""
    keyless(box).setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return box


def as_pixmap(pixels: np.ndarray) -> QPixmap:
    """Of uint8 RGB or RGBA."""
    rows, columns, samples = pixels.shape
    kind = QImage.Format.Format_RGB888 if samples == 3 else QImage.Format.Format_RGBA8888
    packed = pixels.tobytes()
    return QPixmap.fromImage(QImage(packed, columns, rows, samples * columns, kind).copy())


def button(text: str, action: Callable[[], object], hint: str = "") -> QPushButton:
    made = keyless(QPushButton(text))
    made.setToolTip(tooltip(hint))
    made.clicked.connect(lambda: action())
    return made


def progress_bar() -> QProgressBar:
    bar = QProgressBar()
    bar.setTextVisible(False)
    bar.setFixedHeight(10)
    return bar


def row(*parts: QWidget | QLayout) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts)


def column(owner: QWidget, *parts: QWidget | QLayout, margin: int = 0) -> QBoxLayout:
    layout = _filled(QVBoxLayout(owner), parts)
    layout.setContentsMargins(*[margin] * 4)
    return layout


def area_in_words(area_mm2: float) -> str:
    if 0 < area_mm2 < 0.001:
        return "under 0.001 mm²"
    return f"{area_mm2:.{3 if 0 < area_mm2 < 0.1 else 2}f} mm²"


def _filled(layout: QBoxLayout, parts: tuple[QWidget | QLayout, ...]) -> QBoxLayout:
    layout.setSpacing(4)
    for part in parts:
        layout.addLayout(part) if isinstance(part, QLayout) else layout.addWidget(part)
    return layout
