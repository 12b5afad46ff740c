"""The menu that changes how the worklist's slides are grouped into cases."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtGui import QAction
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu

from napari_hcrf.gui.panels.slide_list import SlideList
from napari_hcrf.gui.worklist import Worklist
from napari_hcrf.review.case_names import CUT_WORDS, Cut, natural_key
from napari_hcrf.review.cases import Case


class CasesMenu(QMenu):
    def __init__(self, worklist: Worklist, view: SlideList) -> None:
        super().__init__(view)
        self._worklist, self._view = worklist, view
        self.move_action = self._add("Move the chosen slides to a case…", self._move)
        self.rename_action = self._add("Rename this case…", self._rename)
        self.put_back_action = self._add("Undo my changes to the chosen slides", self._put_back)
        self.addSeparator()
        self.cuts = {cut: self._add(words, partial(self._cut, cut)) for cut, words in CUT_WORDS.items()}
        self.addSeparator()
        self.table_action = self._add("From a table…", self._choose_table)
        self.forget_action = self._add("Stop using the table", partial(self._use_table, None))
        self.aboutToShow.connect(self._show)

    def _add(self, words: str, call: Callable[[], None]) -> QAction:
        action = QAction(words, self)
        action.triggered.connect(lambda: call())
        self.addAction(action)
        return action

    def _slides(self) -> list[Path]:
        """Those that are chosen. A heading stands for all of its case."""
        lines = self._view.chosen()
        paths = (path for line in lines for path in (line.case.slides if line.is_heading else [line.path]))
        return list(dict.fromkeys(filter(None, paths)))

    def _cases(self) -> list[Case]:
        return list(dict.fromkeys(line.case for line in self._view.chosen()))

    def _show(self) -> None:
        grouping = self._worklist.grouping
        for action in (self.move_action, self.put_back_action):
            action.setEnabled(bool(self._slides()))
        self.rename_action.setEnabled(len(self._cases()) == 1)
        self.forget_action.setEnabled(bool(grouping.tables))
        for cut, action in self.cuts.items():
            action.setCheckable(True)
            action.setChecked(cut == grouping.cut)

    def _move(self) -> None:
        slides = self._slides()
        names = sorted((case.name for case in self._worklist.grouping.cases), key=natural_key)
        question = f"Choose a case for {len(slides):,} slide{'s' * (len(slides) > 1)}, or type a new name:"
        name, agreed = QInputDialog.getItem(self._view, "Move to a case", question, ["", *names])
        if agreed:
            self._worklist.regroup(lambda grouping: grouping.move(slides, name))

    def _rename(self) -> None:
        (case,) = self._cases()
        name, agreed = QInputDialog.getText(self._view, "Rename the case", "Name:", text=case.name)
        if agreed:
            self._worklist.regroup(lambda grouping: grouping.rename(case, name))

    def _put_back(self) -> None:
        self._worklist.regroup(lambda grouping: grouping.put_back(self._slides()))

    def _cut(self, cut: Cut) -> None:
        self._worklist.regroup(lambda grouping: grouping.cut_names(cut))

    def _choose_table(self) -> None:
        start = str(self._worklist.grouping.slides[0].parent)
        chosen, _ = QFileDialog.getOpenFileName(
            self._view, "A table of slides and cases", start, "Tables (*.csv *.tsv *.txt)"
        )
        if chosen:
            self._use_table(Path(chosen))

    def _use_table(self, table: Path | None) -> None:
        self._worklist.regroup(lambda grouping: grouping.use_table(table))
