"""The bar over the slide: tools, classes, whole areas, undo, and what is shown."""

from collections.abc import Callable
from functools import partial

from qtpy.QtGui import QAction
from qtpy.QtWidgets import QComboBox, QMenu, QPushButton, QToolBar

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange import palette
from napari_hcrf.gui.layers.drawing import HEAT_CHOICES
from napari_hcrf.gui.panels.parts import DRAWN, IN_VIEW, button, keyless, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.gui.tools import TOOLS
from napari_hcrf.review import hand_tools
from napari_hcrf.review.known import CLASSES
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.review.tidying import TIDYINGS
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark

_STYLE = "QPushButton {padding: 3px 5px; margin: 1px} QPushButton:checked {background: #1565c0; color: white}"
_STILL_RUNNING = "Wait for the analysis to end, as the attention is still changing."


def _heading(menu: QMenu, title: str) -> None:
    heading = QAction(title, menu)
    heading.setEnabled(False)
    menu.addAction(heading)


class Toolbar(QToolBar):
    def __init__(self, session: Session) -> None:
        super().__init__("Review tools")
        self._current, self._tools = current, tools = session.current, session.tools
        self._navigator = session.navigator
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
        self.tidy_menu, self.area_menu = (
            self._add_menu("Tidy", self._fill_tidy_menu),
            self._add_menu("Area", self._fill_area_menu),
        )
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
            self._current.say(_STILL_RUNNING)
        elif (area := self._area(where)) is not None:
            benign = self._tools.mark == Mark.BENIGN
            self._current.edit(partial(SlideReview.mark_reviewed, area=area, benign=benign))

    def rest_is_benign(self) -> None:
        if self._current.running:
            self._current.say(_STILL_RUNNING)
        else:
            self._current.edit(partial(SlideReview.mark_reviewed, area=None, benign=True))

    def revert(self, where: str) -> None:
        if (area := self._area(where)) is not None:
            self._current.edit(lambda review: hand_tools.mark_area(review, area, Mark.REVERT))

    def _add(self, made: QPushButton, checkable: bool = False) -> QPushButton:
        made.setCheckable(checkable)
        self.addWidget(made)
        return made

    def _add_menu(self, title: str, fill: Callable[[], None]) -> QMenu:
        made = self._add(keyless(QPushButton(f"{title}  ")))
        menu = QMenu(made)
        made.setMenu(menu)
        menu.aboutToShow.connect(fill)
        return menu

    def _fill_tidy_menu(self) -> None:
        menu, mark, chosen = self.tidy_menu, self._tools.mark, self._navigator.chosen
        name = mark.name.lower()
        menu.clear()
        for title, foci in [(f"Chosen foci, as {name}", chosen)] * bool(chosen) + [
            (f"Whole slide: my {name}", [])
        ]:
            _heading(menu, title)
            for key, tidying in TIDYINGS.items():
                tidy = partial(hand_tools.tidy, name=key, mark=mark, foci=foci)
                menu.addAction(f"    {tidying.title}", partial(self._current.edit, tidy))
        menu.addSeparator()
        keep = QAction("Keep to the tissue", menu)
        keep.setCheckable(True)
        keep.setChecked(self._current.keeps_to_tissue)
        keep.triggered.connect(self._current.keep_to_tissue)
        menu.addAction(keep)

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
        menu.addAction("Everything else is benign", self.rest_is_benign)
        menu.addSeparator()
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
