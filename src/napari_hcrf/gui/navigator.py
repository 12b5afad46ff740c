"""Going through a slide's attention regions and doubtful fields, one key at a time."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import Latest, delay
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.review.measuring import Focus, Measures
from napari_hcrf.review.slide_review import Decision

_LEAST_VIEW_UM = 600


class Navigator(QObject):
    measured = Signal()
    chose = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self.current = current
        self.measures: Measures | None = None
        self.place: int | None = None
        """Of the chosen region in the list."""
        self._subject: tuple | None = None
        self._decided: set[Box] = set()
        """Keys can come faster than measures."""
        self._doubts_seen = 0
        self._measuring = Latest(self)
        self._measuring.done.connect(self._on_measured)
        self._measuring.failed.connect(current.complain)
        self._soon = delay(self, 150, self._start)
        self._between_tiles = delay(self, 1500, self._start)
        current.changed.connect(self._on_changed)
        current.marks_changed.connect(self._on_changed)
        current.tile_written.connect(self._on_tile)
        self._on_changed()

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or self._measuring.busy

    @property
    def foci(self) -> list[Focus]:
        return self.measures.foci if self.measures else []

    @property
    def chosen(self) -> Focus | None:
        return None if self.place is None else self.foci[self.place]

    def choose(self, place: int) -> None:
        self.current.say("")
        review, view = self.current.review, self.current.view
        if view and review and review.run:
            view.go_to(self.foci[place].box, _LEAST_VIEW_UM / review.run.provenance.spacing_um[0])
        self._set_place(place)

    def next(self) -> None:
        if self.foci:
            self.choose(0 if self.place is None else (self.place + 1) % len(self.foci))

    def previous(self) -> None:
        if self.foci:
            self.choose(((self.place or 0) - 1) % len(self.foci))

    def decide(self, decision: Decision) -> None:
        """Mark the chosen region and, unless that was a revert, go to the next that is still open."""
        review, focus = self.current.review, self.chosen
        if review is None or self.measures is None or not self.foci:
            return
        # Nothing is ever decided unseen.
        if focus is None or self.place is None or not focus.box.clip(self.current.view_box()).area:
            self.choose(self.place or 0)
            self.current.say(f"Look at this region first, then {decision} it.")
            return
        self.current.overlays.commit()
        review.decide(focus, self.measures.threshold, decision)
        self.current.saving.changed.emit()
        if decision == "revert":
            self._decided.discard(focus.box)
            return
        self._decided.add(focus.box)
        onward = [*range(self.place + 1, len(self.foci)), *range(self.place)]
        left = [at for at in onward if not (self.foci[at].decided or self.foci[at].box in self._decided)]
        self.current.say("" if left else "Every region has been reviewed.")
        if left:
            self.choose(left[0])

    def next_doubt(self) -> None:
        review, view = self.current.review, self.current.view
        fields = review.fields_by_doubt() if review else []
        if not fields or view is None:
            self.current.say("Fields have scores once the slide has a verdict.")
            return
        place = self._doubts_seen % len(fields)
        self._doubts_seen += 1
        self._set_place(None)
        view.go_to(Box(*fields[place].box))
        self.current.say(
            f"Field {place + 1} of {len(fields)}, least certain first: score {fields[place].score:.2f}."
        )

    def _set_place(self, place: int | None) -> None:
        self.place = place
        self.current.overlays.chosen = self.chosen
        self.current.overlays.redraw()
        self.chose.emit()

    def _on_changed(self) -> None:
        review = self.current.review
        subject = (review, review.run.path) if review and review.run else None
        if subject != self._subject:
            self._subject, self._doubts_seen, self.measures, self.place = subject, 0, None, None
            self._decided.clear()
            self._measuring.forget()
            self.measured.emit()
            self._set_place(None)
        self._soon.start()

    def _on_tile(self) -> None:
        if not self._between_tiles.isActive():
            self._between_tiles.start()

    def _start(self) -> None:
        review = self.current.review
        if review is not None and review.measurer is not None:
            self._measuring.ask(partial(review.measurer.measure, review.threshold))

    def _on_measured(self, measures: Measures) -> None:
        chosen, self.measures = self.chosen, measures
        if not self.busy and not self.current.saving.under_way:
            self._decided.clear()
        same = (at for at, focus in enumerate(measures.foci) if chosen and focus.box == chosen.box)
        self.place = next(same, None)
        self.measured.emit()
        if chosen is not None:
            self._set_place(self.place)
