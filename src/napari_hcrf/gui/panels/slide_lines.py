"""The worklist as a Qt model: a line for each case and each of its slides, filtered and in order."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractListModel, QModelIndex, QObject, Qt, Signal

from napari_hcrf.gui.background import delay
from napari_hcrf.gui.panels.parts import tooltip
from napari_hcrf.gui.worklist import Row, Worklist
from napari_hcrf.hcrf.summary import REASON_WORDS, VERDICT_WORDS
from napari_hcrf.review.case_names import folded, natural_key
from napari_hcrf.review.cases import Case, CaseVerdict
from napari_hcrf.store.opinion import OWN_WORDS

_READER_WORDS: dict[Any, str] = {**OWN_WORDS, "incomplete": "Incomplete"}
_MODEL_WORDS = _READER_WORDS | {"normal": "None found", "review": "Needs review"}
_GATHER_MS = 60
_NO_SCORE = -1.0


class Cell(NamedTuple):
    words: str = ""
    verdict: CaseVerdict | None = None


class Line(NamedTuple):
    """All that is drawn of a case's heading, of a slide, or of a slide that is missing."""

    case: Case
    name: str
    model: Cell
    reader: Cell
    detail: str = ""
    hint: str = ""
    path: Path | None = None
    score: float = _NO_SCORE
    is_heading: bool = False


STATES: dict[str, Callable[[Line], bool]] = {
    "All slides": lambda line: True,
    "Not read by me": lambda line: line.reader.verdict is None,
    "Read by me": lambda line: line.reader.verdict is not None,
    "Model: carcinoma": lambda line: line.model.verdict == "abnormal",
    "Model: needs review": lambda line: line.model.verdict == "review",
    "Model: none found": lambda line: line.model.verdict == "normal",
    "Model: no verdict": lambda line: line.model.verdict in (None, "not-assessable"),
    "We disagree": lambda line: {line.model.verdict, line.reader.verdict} == {"abnormal", "normal"},
}


class _Block(NamedTuple):
    key: tuple
    """Its place among the cases."""
    slides: list[Line]
    """In order, whatever the filter."""
    lines: list[Line]
    """What the filter leaves, under the heading."""


class SlideLines(QAbstractListModel):
    """A change to a slide moves only its case's lines, whose place is found by bisection."""

    updated = Signal()
    """The lines have caught up with the worklist."""

    def __init__(self, worklist: Worklist, parent: QObject) -> None:
        super().__init__(parent)
        self.lines: list[Line] = []
        self._worklist = worklist
        self._text, self._state, self._by_score = "", "All slides", True
        self._blocks: dict[Case, _Block] = {}
        self._stale: set[Case] = set()
        self._passed: set[Path] = set()
        self._soon = delay(self, _GATHER_MS, self.catch_up)
        worklist.listed.connect(self._rebuild)
        worklist.regrouped.connect(self._rebuild)
        worklist.row_changed.connect(self._on_row)
        self._rebuild()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.lines)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        line = self.lines[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip("\n".join(filter(None, (str(line.path or line.name), line.hint))))
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return f"{line.name}. Model: {line.model.words}. Me: {line.reader.words or OWN_WORDS[None]}."
        return line.name if role == Qt.ItemDataRole.DisplayRole else None

    def arrange(self, text: str, state: str, by_score: bool) -> None:
        """Show the slides in one of STATES whose name, case or model has all the words of `text`."""
        is_reordered = by_score != self._by_score
        self._text, self._state, self._by_score = folded(text), state, by_score
        if is_reordered:
            self._rebuild()
        else:
            self.catch_up()
            self._reset({case: self._filtered(case, *block[:2]) for case, block in self._blocks.items()})

    def place_of(self, case: Case, path: Path | None) -> int | None:
        """The line of a slide, or with no path the case's first; None if it is not shown."""
        if block := self._blocks.get(case):
            for offset, line in enumerate(block.lines):
                if line.path == path:
                    return self._start_of(block.key) + offset
        return None

    def next_to_read(self) -> Path | None:
        """The next slide that lacks the reader's verdict: of the case on show, or else of the lines below.

        Each slide of a case is offered once, so that a slide which is left undecided holds nobody up.
        """
        self.catch_up()
        worklist, shown = self._worklist, self._worklist.shown
        rest, start = [], 0
        if shown is not None:
            case = worklist.grouping.case_of[shown.path]
            block = self._blocks[case]
            self._passed = self._passed.intersection(case.slides) | {shown.path}
            rest = [line for line in block.slides if line.path not in self._passed]
            start = self._start_of(block.key) + len(block.lines)
        for line in chain(rest, self.lines[start:], self.lines[:start]):
            row = worklist.rows[line.path] if line.path else None
            if row is not None and row is not shown and not (row.status.own_verdict or row.failure):
                return row.path
        return None

    def catch_up(self) -> None:
        """Take in the changes that have been gathered."""
        stale, self._stale = self._stale, set()
        if not stale:
            return
        if len(stale) > 100:  # Quicker than moving so many one by one.
            self._reset(self._blocks | {case: self._block(case) for case in stale})
            return
        for case in stale:
            self._replace(case, self._block(case))
        self.updated.emit()

    def _on_row(self, row: Row) -> None:
        self._stale.add(self._worklist.grouping.case_of[row.path])
        if not self._soon.isActive():
            self._soon.start()

    def _rebuild(self) -> None:
        self._stale = set()
        self._reset({case: self._block(case) for case in self._worklist.grouping.cases})

    def _reset(self, blocks: dict[Case, _Block]) -> None:
        self.beginResetModel()
        self._blocks = blocks
        self.lines = [
            line for block in sorted(blocks.values(), key=lambda each: each.key) for line in block.lines
        ]
        self.endResetModel()
        self.updated.emit()

    def _start_of(self, key: tuple) -> int:
        return bisect_left(self.lines, key, key=lambda line: self._blocks[line.case].key)

    def _replace(self, case: Case, new: _Block) -> None:
        old = self._blocks[case]
        start = self._start_of(old.key)
        end = start + len(old.lines)
        if old.key == new.key and [line.path for line in old.lines] == [line.path for line in new.lines]:
            self._blocks[case], self.lines[start:end] = new, new.lines
            if new.lines:
                self.dataChanged.emit(self.index(start), self.index(end - 1))
            return
        if old.lines:
            self.beginRemoveRows(QModelIndex(), start, end - 1)
            del self.lines[start:end]
            self.endRemoveRows()
        self._blocks[case], start = new, self._start_of(new.key)
        if new.lines:
            self.beginInsertRows(QModelIndex(), start, start + len(new.lines) - 1)
            self.lines[start:start] = new.lines
            self.endInsertRows()

    def _block(self, case: Case) -> _Block:
        slides = [self._slide_line(case, self._worklist.rows[path]) for path in case.slides]
        slides += [
            Line(
                case,
                PureWindowsPath(name).name,
                Cell("Missing"),
                Cell(),
                "In the table, not the folder",
                name,
            )
            for name in case.missing
        ]
        if len(slides) > 1:
            slides.sort(key=lambda line: self._order(line.score, line.name))
        order = self._order(max(line.score for line in slides), case.name)
        return self._filtered(case, (not case.slides, *order, case.name), slides)

    def _order(self, score: float, name: str) -> tuple:
        return -score if self._by_score else 0, natural_key(name)

    def _filtered(self, case: Case, key: tuple, slides: list[Line]) -> _Block:
        lines = list(filter(STATES[self._state], slides))
        if words := self._text.split():
            texts = (folded(f"{case.name} {line.name} {line.detail}") for line in lines)
            lines = [line for line, text in zip(lines, texts, strict=True) if all(w in text for w in words)]
        return _Block(key, slides, [_heading(case, slides), *lines] if lines and not case.is_alone else lines)

    def _slide_line(self, case: Case, row: Row) -> Line:
        (summary, model, state), status = self._worklist.model_view(row), row.status
        own = status.own_verdict
        reader = Cell(_READER_WORDS[own], own) if own else Cell("Begun" if status.has_marks else "")
        if summary is None:
            cause = row.failure.removeprefix(f"{row.path.name} cannot be opened: ")
            return Line(case, row.path.name, Cell(state), reader, cause, row.failure, row.path)
        score = _NO_SCORE if summary.score is None else summary.score
        return Line(
            case,
            row.path.name,
            Cell(_MODEL_WORDS[summary.verdict], summary.verdict),
            reader,
            " · ".join(filter(None, ("" if summary.score is None else f"Score {score:.2f}", model))),
            f"Model {model}: {VERDICT_WORDS[summary.verdict]}. {REASON_WORDS.get(summary.reason, '')}",
            row.path,
            score,
        )


def _heading(case: Case, slides: list[Line]) -> Line:
    of_model: list[Any] = [line.model.verdict for line in slides]
    of_reader: list[Any] = [line.reader.verdict for line in slides]
    model, reader = case.verdict(of_model), case.verdict(of_reader)
    return Line(
        case,
        case.name,
        Cell(_MODEL_WORDS[model], model),
        Cell(_READER_WORDS[reader], reader) if any(of_reader) else Cell(),
        f"{len(slides):,} slide{'s' * (len(slides) > 1)}",
        "A case takes its worst slide's verdict, and is not cleared while a slide lacks one.",
        is_heading=True,
    )
