"""The bar over the slide: tools, classes, whole areas, undo, and what is shown."""

from functools import partial

from qtpy.QtWidgets import QComboBox, QMenu, QPushButton, QToolBar

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange import palette
from napari_hcrf.gui.layers.drawing import HEAT_CHOICES
from napari_hcrf.gui.panels.parts import DRAWN, IN_VIEW, button, keyless, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.gui.tools import TOOLS
from napari_hcrf.review.known import CLASSES
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark

_STYLE = "QPushButton {padding: 3px 5px; margin: 1px} QPushButton:checked {background: #1565c0; color: white}"


class Toolbar(QToolBar):
    def __init__(self, session: Session) -> None:
        super().__init__("Review tools")
        self._current, self._tools = current, tools = session.current, session.tools
        self.setObjectName("hcrf tools")
        self.setMovable(False)
        self.setStyleSheet(_STYLE)
        self.tools = {
            name: self._add(button(tool.title, partial(tools.take_up, name), tool.hint), checkable=True)
            for name, tool in TOOLS.items()
        }
        self.addSeparator()
        self.classes = {}
        for known in CLASSES:
            made = button(known.name.capitalize(), partial(tools.choose_class, Mark(known)), "Mark as this.")
            made.setStyleSheet(f"QPushButton {{border-bottom: 3px solid {palette.COLOURS[known]}}}")
            self.classes[Mark(known)] = self._add(made, checkable=True)
        self.addSeparator()
        self.area = self._add(keyless(QPushButton("Area")))
        self.area_menu = QMenu(self.area)
        self.area.setMenu(self.area_menu)
        self.area_menu.aboutToShow.connect(self._fill_area_menu)
        self.undo = self._add(button("Undo", tools.undo, "Ctrl+Z. It also works after napari was closed."))
        self.redo = self._add(button("Redo", tools.redo, "Ctrl+Shift+Z"))
        self.addSeparator()
        self.heat = keyless(QComboBox())
        self.heat.addItems(list(HEAT_CHOICES))
        self.heat.setCurrentText(current.overlays.heat)
        self.heat.setToolTip(
            tooltip("At high power the heat map hides the cells, so only outlines are drawn.")
        )
        self.heat.textActivated.connect(current.overlays.set_heat)
        self.addWidget(self.heat)
        self.hide_button = self._add(
            button("Hide (H)", current.overlays.toggle, "Take the colours off the tissue, or put them back."),
            True,
        )
        for signal in (tools.changed, current.changed, current.marks_changed):
            signal.connect(self._show)
        self._show()

    def mark_reviewed(self, where: str) -> None:
        if self._current.running:
            self._current.say("Wait for the analysis to end, as the attention is still changing.")
        elif (area := self._area(where)) is not None:
            benign = self._tools.mark == Mark.BENIGN
            self._current.edit(partial(SlideReview.mark_reviewed, area=area, benign=benign))

    def revert(self, where: str) -> None:
        if (area := self._area(where)) is not None:
            self._current.edit(lambda review: review.mark_area("revert", area, Mark.REVERT))

    def _add(self, made: QPushButton, checkable: bool = False) -> QPushButton:
        made.setCheckable(checkable)
        self.addWidget(made)
        return made

    def _area(self, where: str) -> Region | None:
        try:
            return self._current.view_region() if where == IN_VIEW else self._current.drawn_region()
        except HcrfError as error:
            self._current.say(str(error))
            return None

    def _fill_area_menu(self) -> None:
        menu, review = self.area_menu, self._current.review
        is_benign = self._tools.mark == Mark.BENIGN or bool(review and review.opinion.verdict == "normal")
        menu.clear()
        for where in (IN_VIEW, DRAWN):
            verb = "mark the rest benign" if is_benign else "mark reviewed, as shown"
            menu.addAction(f"{where}: {verb}", partial(self.mark_reviewed, where))
            menu.addAction(f"{where}: take my marks off", partial(self.revert, where))
            menu.addSeparator()
        menu.addAction("Draw shapes", self._current.slides.offer_shapes)

    def _show(self) -> None:
        self.setEnabled(self._current.review is not None)
        for name, made in self.tools.items():
            made.setChecked(name == self._tools.in_hand)
        for mark, made in self.classes.items():
            made.setChecked(mark == self._tools.mark)
        self.undo.setEnabled(self._current.revision > 0)
        self.hide_button.setChecked(self._current.overlays.are_hidden)
