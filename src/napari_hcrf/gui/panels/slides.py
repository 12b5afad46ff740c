"""The worklist of a folder."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.panels.parts import button, column, keyless, label, row, tooltip
from napari_hcrf.gui.panels.pixel_size import PixelSize
from napari_hcrf.gui.session import Session
from napari_hcrf.gui.worklist import Row
from napari_hcrf.hcrf.summary import REASON_WORDS, VERDICT_WORDS
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import find_slides
from napari_hcrf.store.opinion import OWN_WORDS

SLIDE, SCORE, MODEL, REVIEWED = range(4)
_SHORT_WORDS = OWN_WORDS | {"normal": "None found", "review": "Needs review"}


class _Item(QTreeWidgetItem):
    def __init__(self, path: Path) -> None:
        super().__init__([path.name])
        self.path, self.score = path, -1.0

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        tree = self.treeWidget()
        by = tree.sortColumn() if tree else SLIDE
        if by == SCORE and isinstance(other, _Item):
            return (self.score, other.path) < (other.score, self.path)
        return self.text(by).casefold() < other.text(by).casefold()


class SlidesPanel(QWidget):
    def __init__(self, session: Session, settings: Callable[[], Settings]) -> None:
        super().__init__()
        self._current, self._worklist, self._settings = session.current, session.worklist, settings
        self._items: dict[Path, _Item] = {}
        self.table = keyless(QTreeWidget())
        self.table.setHeaderLabels(["Slide", "Score", "Model", "Reviewed"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setMinimumHeight(60)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(SCORE, Qt.SortOrder.DescendingOrder)
        header = self.table.header()
        self.table.setStyleSheet("QHeaderView::section {padding: 2px} QTreeView::item {padding: 2px 3px}")
        header.setStretchLastSection(False)
        for place, widest in ((SCORE, "Score …"), (MODEL, "Not assessable"), (REVIEWED, "Reviewed")):
            header.resizeSection(place, self.fontMetrics().horizontalAdvance(widest) + 10)
        header.setSectionResizeMode(SLIDE, QHeaderView.ResizeMode.Stretch)
        self.table.itemClicked.connect(self._on_clicked)
        self.tally = label()
        self.asking = QWidget()
        self.pixel_size = PixelSize()
        column(self.asking, label("For slides that state no pixel size:"), self.pixel_size.native)
        self.all = button(
            "Classify all", self._classify_all, "Classify every slide with the model chosen above."
        )
        self.stop = button("Stop", self._worklist.stop)
        choose = button("Open folder…", self.choose_folder, "Its slides are classified in the background.")
        column(self, row(choose, self.all, self.stop), self.asking, self.table, self.tally, margin=4)
        self._worklist.listed.connect(self._on_listed)
        self._worklist.row_changed.connect(self._on_row)
        self._current.changed.connect(self._mark_shown)
        self._on_listed()

    def open_folder(self, folder: Path) -> None:
        try:
            slides = find_slides(folder)
        except HcrfError as error:
            self._current.complain(str(error))
            return
        self._current.say("" if slides else f"There are no slides in {folder}.")
        self._worklist.show(slides, self._settings())

    def open_next(self) -> None:
        """The first slide without a verdict of the user's below the one on show, going round the list."""
        review, rows = self._current.review, self._worklist.rows
        paths = sorted(rows, key=lambda path: self.table.indexOfTopLevelItem(self._items[path]))
        if review is not None and review.slide.path in rows:
            place = paths.index(review.slide.path)
            paths = paths[place + 1 :] + paths[:place]
        if left := [path for path in paths if not (rows[path].status.own_verdict or rows[path].failure)]:
            self._worklist.open(left[0])
        else:
            self._current.say("No other slide is waiting." if rows else "Open a folder first.")

    def choose_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of slides"):
            self.open_folder(Path(folder))

    def _classify_all(self) -> None:
        try:
            self._worklist.classify_all(self._settings(), self.pixel_size.applied_to(Settings()))
        except HcrfError as error:
            self._current.say(str(error))

    def _on_clicked(self, item: _Item) -> None:
        self._worklist.open(item.path)

    def _on_listed(self) -> None:
        self.table.clear()
        self.pixel_size.offer(Settings())
        self._items = {path: _Item(path) for path in self._worklist.rows}
        self.table.addTopLevelItems(list(self._items.values()))
        for slide in self._worklist.rows.values():
            self._fill(slide)
        self._mark_shown()
        self._count()

    def _on_row(self, slide: Row) -> None:
        self._fill(slide)
        self._count()

    def _fill(self, slide: Row) -> None:
        item, status = self._items[slide.path], slide.status
        summary = None if slide.failure else status.summary
        state, hint = self._state(slide), slide.failure
        if summary is not None:
            state = _SHORT_WORDS[summary.verdict]
            hint = f"{VERDICT_WORDS[summary.verdict]}. {REASON_WORDS.get(summary.reason, '')}"
        item.score = -1.0 if summary is None or summary.score is None else summary.score
        item.setText(SCORE, f"{item.score:.2f}" if item.score >= 0 else "")
        item.setText(MODEL, state)
        item.setText(REVIEWED, "✓" if status.own_verdict else "Begun" if status.has_marks else "")
        own = f"Your verdict: {OWN_WORDS[status.own_verdict].lower()}."
        for place in range(self.table.columnCount()):
            item.setToolTip(place, tooltip("\n".join(filter(None, (str(slide.path), hint, own)))))

    def _state(self, slide: Row) -> str:
        classifier = self._current.classifier
        if slide.job is not None:
            progress = classifier.progress if slide.job is classifier.job else None
            return f"{progress.done / max(progress.total, 1):.0%}" if progress else "Waiting"
        return "Failed" if slide.failure else "No pixel size" if slide.status.needs_scale else "No verdict"

    def _count(self) -> None:
        rows = self._worklist.rows.values()
        classified = sum(slide.status.summary is not None for slide in rows)
        reviewed = sum(slide.status.own_verdict is not None for slide in rows)
        self.tally.setText(f"{classified} of {len(rows)} classified, {reviewed} reviewed" if rows else "")
        self.asking.setVisible(any(slide.status.needs_scale and not slide.job for slide in rows))
        self.all.setEnabled(bool(rows))
        self.stop.setEnabled(any(slide.job for slide in rows))

    def _mark_shown(self) -> None:
        review = self._current.review
        item = self._items.get(review.slide.path) if review and review.slide.path else None
        if item is None:
            self.table.clearSelection()
        else:
            self.table.setCurrentItem(item)
