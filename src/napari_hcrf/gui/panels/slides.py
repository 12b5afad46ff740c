"""The worklist's panel: its buttons, its filter and its list."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QModelIndex, QPoint, QSize, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QLineEdit, QPushButton, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.exchange.datasets import is_dataset
from napari_hcrf.gui import private
from napari_hcrf.gui.panels.cases_menu import CasesMenu
from napari_hcrf.gui.panels.parts import ALARM, button, column, compact, keyless, label, row, tooltip
from napari_hcrf.gui.panels.pixel_size import PixelSize
from napari_hcrf.gui.panels.slide_lines import STATES, SlideLines
from napari_hcrf.gui.panels.slide_list import SlideList
from napari_hcrf.gui.session import Session
from napari_hcrf.models.catalogue import model_names
from napari_hcrf.review.last_review import LastReview, keep_last_review
from napari_hcrf.review.selection import Origin, select
from napari_hcrf.settings import Settings
from napari_hcrf.slides.folders import folder_contents

WIDTH_PX = 290
BY_SCORE, BY_NAME = "By score", "By name"


class SlidesPanel(QWidget):
    def __init__(self, session: Session, settings: Callable[[], Settings]) -> None:
        super().__init__()
        self._current, self._worklist, self._settings = session.current, session.worklist, settings
        self._relabelling = session.relabelling
        self._last: LastReview | None = None
        self._worklist.listed.connect(self._forget_thumbnails)  # before the new lines ask for theirs
        self.lines = SlideLines(self._worklist, self)
        self.table = SlideList(self.lines)
        self.cases_menu = CasesMenu(self._worklist, self.table)
        self._build()
        self.table.clicked.connect(self._on_clicked)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._on_menu)
        for signal in (self.search.textChanged, self.state.currentTextChanged, self.order.currentTextChanged):
            signal.connect(self._arrange)
        self.search.returnPressed.connect(self._give_back_keys)
        self.subfolders.clicked.connect(self._list_again)
        self.lines.updated.connect(self._count)
        self._worklist.listed.connect(self._on_listed)
        self._worklist.regrouped.connect(self._on_regrouped)
        self._current.switched.connect(self._mark_shown)
        self._current.changed.connect(self.keep_place)
        self._on_listed()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, super().sizeHint().height())

    def open_folder(self, folder: Path) -> None:
        """List its slides or, if it is a data set and the reader gives a folder for the copy, relabel it."""
        if is_dataset(folder):
            question = (
                f"{folder.name} is a data set. Choose a folder for its relabelled copy, or cancel to list it"
            )
            if out := QFileDialog.getExistingDirectory(self, question, str(folder.absolute().parent)):
                self._relabelling.open(folder, Path(out), self._settings())
                return
        recursive = self.subfolders.isChecked()
        try:
            contents = folder_contents(folder.absolute(), recursive)
        except HcrfError as error:
            self._current.complain(str(error))
            return
        self._current.say("" if contents.slides else f"There are no slides in {folder}.")
        origin = Origin((contents.folder,), recursive, (contents,))
        self._worklist.show(contents.slides, self._settings(), origin)

    def choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of slides"):
            self.open_folder(Path(folder))

    def open_next(self) -> None:
        """Open the next slide that lacks the reader's verdict, finishing the case on show first."""
        if self._relabelling.output is not None:
            self._relabelling.next()
        elif (path := self.lines.next_to_read()) is not None:
            self._worklist.open(path)
        elif not self._worklist.rows:
            self._current.say("Open a folder first.")
        elif self._is_filtered:
            self._current.say("No other slide that passes the filter is waiting.")
        else:
            self._current.say("No other slide is waiting.")

    def keep_place(self) -> None:
        """Note the slides and the model that are open, for `hcrf review` to offer next time."""
        review, origin = self._current.review, self._worklist.origin
        slide = review.slide.path if review else None
        if not self._worklist.rows:
            origin = Origin((slide,) if slide else ())
        if not origin.paths:
            return
        model = self._settings().model
        last = LastReview(
            paths=tuple(map(str, origin.paths)),
            recursive=origin.recursive,
            slide=str(slide) if slide else None,
            model=model if model in model_names() else str(Path(model).absolute()),
        )
        if last != self._last:
            self._last = last
            keep_last_review(last)

    @property
    def _is_filtered(self) -> bool:
        return bool(self.search.text().strip() or self.state.currentIndex())

    def _build(self) -> None:
        choose = button("Open folder…", self.choose_folder, "Its slides are classified in the background.")
        self.all = button("Classify all", self._classify_all, "Classify every slide with the chosen model.")
        self.stop = button("Stop", self._worklist.stop)
        self.subfolders = keyless(QCheckBox("Include subfolders"))
        self.cases_button = keyless(QPushButton("Cases"))
        self.cases_button.setToolTip("Change how slides are grouped into cases.")
        self.cases_button.setMenu(self.cases_menu)
        self.search = QLineEdit()
        self.search.setPlaceholderText("Find a slide or a case")
        self.search.setClearButtonEnabled(True)
        self.search.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.state, self.order = compact(QComboBox()), keyless(QComboBox())
        self.state.addItems(STATES)
        self.order.addItems((BY_SCORE, BY_NAME))
        self.skipped, self.caveat, self.grouped, self.tally = label(), label(), label(), label()
        self.caveat.setStyleSheet(ALARM)
        self.asking, self.pixel_size = QWidget(), PixelSize()
        column(self.asking, label("For slides that state no pixel size:"), self.pixel_size.native)
        choices = row(self.state, self.order)
        choices.setStretch(0, 1)
        column(
            self,
            row(choose, self.all, self.stop),
            row(self.subfolders, self.cases_button),
            self.skipped,
            self.caveat,
            self.asking,
            self.search,
            choices,
            self.table.headings(),
            self.table,
            self.grouped,
            self.tally,
            margin=4,
        ).setStretchFactor(self.table, 1)

    def _classify_all(self) -> None:
        try:
            self._worklist.classify_all(self._settings(), self.pixel_size.applied_to(Settings()))
        except HcrfError as error:
            self._current.say(str(error))

    def _list_again(self) -> None:
        origin = self._worklist.origin
        if not origin.folders:
            return
        try:
            found = select(origin.paths, self._current.result_finder.store, self.subfolders.isChecked())
        except HcrfError as error:
            self._current.complain(str(error))
            return
        self._current.result_finder.adopt_all(found.result_finder)
        self._worklist.show(found.slides, self._settings(), found.origin)

    def _arrange(self) -> None:
        self.lines.arrange(self.search.text(), self.state.currentText(), self.order.currentText() == BY_SCORE)

    def _give_back_keys(self) -> None:
        """Otherwise the review keys would be typed into the filter."""
        if self.search.hasFocus():
            private.canvas_widget(self._current.viewer).setFocus()

    def _on_clicked(self, index: QModelIndex) -> None:
        """Open a slide, unless several are being chosen."""
        path = self.lines.lines[index.row()].path
        self._give_back_keys()
        if path is not None and [line.path for line in self.table.chosen()] == [path]:
            self._worklist.open(path)

    def _on_menu(self, at: QPoint) -> None:
        if self._worklist.rows:
            self.cases_menu.popup(self.table.mapToGlobal(at))

    def _forget_thumbnails(self) -> None:
        self.table.thumbnails.forget()

    def _on_listed(self) -> None:
        origin = self._worklist.origin
        self.pixel_size.offer(Settings())
        self.subfolders.setChecked(origin.recursive)
        self.skipped.setText(origin.skipped_in_brief())
        self.skipped.setToolTip(tooltip(origin.skipped_note(most=30)))
        self.skipped.setVisible(bool(self.skipped.text()))
        self.search.clear()
        self.state.setCurrentIndex(0)
        self._on_regrouped()
        self._count()
        self.keep_place()

    def _on_regrouped(self) -> None:
        grouping = self._worklist.grouping
        self.grouped.setText(grouping.in_words() if grouping.slides else "")
        self.caveat.setText(grouping.caveat)
        self.caveat.setVisible(bool(grouping.caveat))
        self._mark_shown()

    def _count(self) -> None:
        tally, total = self._worklist.tally, len(self._worklist.rows)
        words = f"{len(tally.classified):,} of {total:,} slides classified, {len(tally.read):,} read"
        if self._is_filtered and not self.lines.lines:
            words = "No slide passes the filter."
        self.tally.setText(words if total else "")
        self.asking.setVisible(bool(tally.needing_size))
        self.all.setEnabled(bool(total))
        self.cases_button.setEnabled(bool(total))
        self.stop.setEnabled(bool(tally.queued))

    def _mark_shown(self) -> None:
        path = shown.path if (shown := self._worklist.shown) else None
        self.table.mark_shown(self._worklist.grouping.case_of[path] if path else None, path)
