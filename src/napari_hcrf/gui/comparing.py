"""Showing a second reader beside the first, stepping through where they differ, and settling each place."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.layers.drawing import OTHER_READER
from napari_hcrf.gui.navigator import LEAST_VIEW_UM
from napari_hcrf.review.consensus import CONSENSUS, Difference, TwoReaders
from napari_hcrf.review.editor import Editor
from napari_hcrf.review.grid import Grid
from napari_hcrf.store.actions import readers_of
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import Opinion, load_opinion
from napari_hcrf.store.readers import reader_key
from napari_hcrf.store.stamps import Mark


class Comparing(QObject):
    changed = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current = current
        self.places: list[Difference] = []
        self.opinions: tuple[Opinion, Opinion] | None = None
        """The other reader's, and the consensus's."""
        self._editor: Editor | None = None
        self._go_on = False
        self._finding = Latest(self)
        self._finding.done.connect(self._on_found)
        self._finding.failed.connect(current.complain)
        current.switched.connect(self._on_switched)
        current.changed.connect(self._on_changed)
        for signal in (current.marks_changed, current.saving.changed):
            signal.connect(self._find)

    @property
    def busy(self) -> bool:
        return self._finding.busy

    @property
    def pair(self) -> TwoReaders | None:
        return self._current.review.pair if self._current.review else None

    @property
    def place(self) -> Difference | None:
        """The one that is being settled."""
        return self._current.review.difference if self._current.review else None

    @place.setter
    def place(self, place: Difference | None) -> None:
        if self._current.review is not None:
            self._current.review.difference = place
            self._current.overlays.redraw()

    def others(self) -> list[str]:
        """The readers who can be compared with; none while the reading is blind."""
        review = self._current.review
        if review is None or review.withholds_readers or reader_key(review.reader) == reader_key(CONSENSUS):
            return []
        try:
            names = readers_of(review.result.path)
        except HcrfError:  # It has been said already.
            return []
        return [name for name in names if reader_key(name) not in map(reader_key, (review.reader, CONSENSUS))]

    def compare_with(self, name: str | None) -> None:
        current, review = self._current, self._current.review
        self.places, self.place, self.opinions, self._editor, self._go_on = [], None, None, None, False
        self._finding.forget()
        if review is not None and name is not None and name in self.others():
            path = review.result.path
            self._editor = current.saving.editor_for(path, CONSENSUS, beside=True)
            grid = Grid.of(review.run, review.slide.shape, review.slide.spacing_um)
            review.pair = TwoReaders(
                review.editor.corrections, Corrections(path, name), self._editor.corrections, grid
            )
            current.overlays.add(OTHER_READER)
            self._find()
        else:
            if review is not None:
                review.pair = None
            current.overlays.remove(OTHER_READER)
        self.changed.emit()

    def next(self) -> None:
        view, pair = self._current.view, self.pair
        if self.places and view and pair:
            self.place = self.places[
                (self.places.index(self.place) + 1) % len(self.places) if self.place else 0
            ]
            view.go_to(self.place.box, LEAST_VIEW_UM / pair.grid.mpp * pair.grid.step[0])
            self.changed.emit()

    def settle(self, mark: Mark) -> None:
        """Settle the place on show as a class, and go on to the next."""
        if self.place is not None:
            self._go_on = True
            self._settle([(self.place, mark)])

    def settle_rest(self, as_mine: bool) -> None:
        """Settle every place as one reader marked it. Those that they did not mark stay open."""
        self._settle(
            [(place, mark) for place in self.places if (mark := place.mine if as_mine else place.theirs)]
        )

    def keep_agreed(self) -> None:
        self._settle([])

    def undo(self) -> None:
        if self._editor is not None:
            self._editor.undo()
            self._current.saving.note_edit()

    def give_verdict(self, verdict: str | None) -> None:
        if self._editor is not None:
            self._editor.change_opinion(verdict=verdict)
            self._current.saving.note_edit()

    def _settle(self, places: Sequence[tuple[Difference, Mark]]) -> None:
        """Marks and a verdict that both readers agree on are taken along."""
        review, pair = self._current.review, self.pair
        if review and pair and self._editor and self.opinions:
            theirs, consensus = self.opinions
            agreed = (
                theirs.verdict if theirs.verdict == review.opinion.verdict and not consensus.verdict else None
            )
            detail = f"by {review.reader} and {pair.theirs.reader}"
            self._editor.add("settle", compute=partial(pair.settled, places), verdict=agreed, detail=detail)
            self.place = None
            self._current.saving.note_edit()
            self.changed.emit()

    def _on_switched(self) -> None:
        """Tell a reader who has done nothing here that others have, as that work may be what they expect."""
        self.compare_with(None)
        review, others = self._current.review, self.others()
        if review and others and not self._current.revision and review.opinion == Opinion():
            self._current.say(f"Read by {', '.join(others)}. You see only your own work, as {review.reader}.")

    def _on_changed(self) -> None:
        review = self._current.review
        if review is not None and review.withholds_readers and self.pair:
            self.compare_with(None)

    def _find(self) -> None:
        review, pair = self._current.review, self.pair
        if review and pair and not self._current.saving.under_way:
            names, path = (pair.theirs.reader, CONSENSUS), review.result.path
            self._finding.ask(lambda: (pair.differences(), tuple(load_opinion(path, name) for name in names)))

    def _on_found(self, found: tuple[list[Difference], tuple[Opinion, Opinion]]) -> None:
        self.places, self.opinions = found
        self.place = self.places[self.places.index(self.place)] if self.place in self.places else None
        if self._go_on and not self.busy and not self._current.saving.under_way:
            self._go_on = False
            self.next()
        self.changed.emit()
