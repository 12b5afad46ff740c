"""Going through a slide's foci and doubtful fields, one key at a time."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import Latest, delay
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.review.figures import Measures
from napari_hcrf.review.foci import Focus, entries
from napari_hcrf.review.marking import Decision

LEAST_VIEW_UM = 600


class Navigator(QObject):
    measured = Signal()
    chose = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self.current = current
        self.measures: Measures | None = None
        self.entries: list[list[Focus]] = []
        self.chosen: list[Focus] = []
        self._subject: tuple | None = None
        self._decided: set[Box] = set()
        """The foci whose decisions have not been measured yet, as keys can come faster than that."""
        self._doubts_seen = 0
        self._measuring = Latest(self)
        self._measuring.done.connect(self._on_measured)
        self._measuring.failed.connect(current.complain)
        self._soon = delay(self, 10, self._start)
        self._between_tiles = delay(self, 1500, self._start)
        current.changed.connect(self._on_changed)
        current.marks_changed.connect(self._on_changed)
        current.run_watch.tile_written.connect(self._on_tile)
        self._on_changed()

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or self._measuring.busy

    @property
    def foci(self) -> list[Focus]:
        """In the order of the list."""
        return [focus for entry in self.entries for focus in entry]

    @property
    def undecided(self) -> list[Focus]:
        return [focus for focus in self.foci if not (focus.decided or focus.box in self._decided)]

    def choose(self, foci: Sequence[Focus]) -> None:
        """Ring some foci, and bring them into view."""
        view, spacing_um, last = self.current.view, self.current.spacing_um, self.entries[-1:]
        is_one_of_many = len(foci) == 1 and len(last[0]) > 1 and foci[0] in last[0]
        self.current.say(
            f"Small focus {last[0].index(foci[0]) + 1} of {len(last[0])}." if is_one_of_many else ""
        )
        if foci and view and spacing_um:
            view.go_to(Box.union(focus.box for focus in foci), LEAST_VIEW_UM / spacing_um[0])
        self._set_chosen(foci)

    def next(self) -> None:
        self._step(self.foci.index(self.chosen[-1]) + 1 if self.chosen else 0)

    def previous(self) -> None:
        self._step(self.foci.index(self.chosen[0]) - 1 if self.chosen else -1)

    def decide(self, decision: Decision) -> None:
        """Mark the chosen foci and, unless that was a revert, go to the next that is still open."""
        chosen, view = self.chosen, self.current.view_box()
        if not self.entries:
            return
        if not chosen or not all(focus.box.clip(view).area for focus in chosen):
            self.choose(chosen or self.foci[:1])
            self.current.say(f"Look at this first, then {decision} it.")
            return
        self._decide(chosen, decision)
        if decision != "revert":
            foci = self.foci
            after, left = {focus.number for focus in foci[foci.index(chosen[-1]) :]}, self.undecided
            if left:
                self.choose([next((focus for focus in left if focus.number in after), left[0])])

    def reject_rest(self) -> None:
        """Reject every focus that is still open, as one action."""
        self._decide(self.undecided, "reject")

    def next_doubt(self) -> None:
        review, view = self.current.review, self.current.view
        fields = review.fields_by_doubt() if review else []
        if not fields or view is None:
            self.current.say("Fields have scores once the slide has a verdict.")
            return
        place = self._doubts_seen % len(fields)
        self._doubts_seen += 1
        self._set_chosen([])
        view.go_to(Box(*fields[place].box))
        self.current.say(
            f"Field {place + 1} of {len(fields)}, least certain first: score {fields[place].score:.2f}."
        )

    def _step(self, place: int) -> None:
        if foci := self.foci:
            self.choose([foci[place % len(foci)]])

    def _decide(self, foci: list[Focus], decision: Decision) -> None:
        if (measures := self.measures) is not None and foci:
            self.current.edit(lambda review: review.decide(foci, measures.threshold, decision))
            boxes = {focus.box for focus in foci}
            self._decided = self._decided - boxes if decision == "revert" else self._decided | boxes
            self.current.say("" if self.undecided else "Every focus has been reviewed.")

    def _set_chosen(self, foci: Sequence[Focus]) -> None:
        self.chosen = list(foci)
        self.current.overlays.ring(self.chosen)
        self.chose.emit()

    def _on_changed(self) -> None:
        review = self.current.review
        subject = (review, review.run.path) if review and review.run else None
        if subject != self._subject:
            self._subject, self._doubts_seen, self.measures, self.entries = subject, 0, None, []
            self._decided.clear()
            self._measuring.forget()
            self._set_chosen([])
            self.measured.emit()
        self._soon.start()

    def _on_tile(self) -> None:
        if not self._between_tiles.isActive():
            self._between_tiles.start()

    def _start(self) -> None:
        review = self.current.review
        if review is not None and review.measurer is not None:
            self._measuring.ask(partial(review.measurer.measure, review.threshold, review.opinion.excluded))

    def _on_measured(self, measures: Measures) -> None:
        boxes = {focus.box for focus in self.chosen}
        self.measures, self.entries = measures, entries(measures.foci)
        if not self.busy and not self.current.saving.under_way:
            self._decided.clear()
        self.chosen = [focus for focus in self.foci if focus.box in boxes]
        self.measured.emit()
        if boxes:
            self._set_chosen(self.chosen)
