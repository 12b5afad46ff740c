"""Going through a slide's attention regions and doubtful fields, one key at a time."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import Latest, delay
from napari_hcrf.gui.current import Workspace
from napari_hcrf.review.measuring import Spot, Survey
from napari_hcrf.review.slide_review import Decision

_LEAST_VIEW_UM = 600


class Reviewer(QObject):
    surveyed = Signal()
    chose = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.survey: Survey | None = None
        self.place: int | None = None
        """Of the chosen region in the list."""
        self._subject: tuple | None = None
        self._decided: set[Box] = set()
        """Keys can come faster than surveys."""
        self._doubts_seen = 0
        self._surveying = Latest(self)
        self._surveying.done.connect(self._on_surveyed)
        self._surveying.failed.connect(workspace.complain)
        self._soon = delay(self, 150, self._start)
        self._between_tiles = delay(self, 1500, self._start)
        workspace.case_changed.connect(self._on_changed)
        workspace.marks_changed.connect(self._on_changed)
        workspace.tile_written.connect(self._on_tile)
        self._on_changed()

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or self._surveying.busy

    @property
    def spots(self) -> list[Spot]:
        return self.survey.spots if self.survey else []

    @property
    def chosen(self) -> Spot | None:
        return None if self.place is None else self.spots[self.place]

    def choose(self, place: int) -> None:
        self.workspace.say("")
        case, view = self.workspace.case, self.workspace.view
        if view and case and case.run:
            view.go_to(self.spots[place].box, _LEAST_VIEW_UM / case.run.provenance.spacing_um[0])
        self._set_place(place)

    def next(self) -> None:
        if self.spots:
            self.choose(0 if self.place is None else (self.place + 1) % len(self.spots))

    def previous(self) -> None:
        if self.spots:
            self.choose(((self.place or 0) - 1) % len(self.spots))

    def decide(self, decision: Decision) -> None:
        """Mark the chosen region and, unless that was a revert, go to the next that is still open."""
        case, spot = self.workspace.case, self.chosen
        if case is None or self.survey is None or not self.spots:
            return
        # Nothing is ever decided unseen.
        if spot is None or self.place is None or not spot.box.clip(self.workspace.view_box()).area:
            self.choose(self.place or 0)
            self.workspace.say(f"Look at this region first, then {decision} it.")
            return
        self.workspace.overlays.commit()
        case.decide(spot, self.survey.threshold, decision)
        self.workspace.saving.changed.emit()
        if decision == "revert":
            self._decided.discard(spot.box)
            return
        self._decided.add(spot.box)
        onward = [*range(self.place + 1, len(self.spots)), *range(self.place)]
        left = [at for at in onward if not (self.spots[at].decided or self.spots[at].box in self._decided)]
        self.workspace.say("" if left else "Every region has been reviewed.")
        if left:
            self.choose(left[0])

    def next_doubt(self) -> None:
        case, view = self.workspace.case, self.workspace.view
        fields = case.fields_by_doubt() if case else []
        if not fields or view is None:
            self.workspace.say("Fields have scores once the slide has a verdict.")
            return
        place = self._doubts_seen % len(fields)
        self._doubts_seen += 1
        self._set_place(None)
        view.go_to(Box(*fields[place].box))
        self.workspace.say(
            f"Field {place + 1} of {len(fields)}, least certain first: score {fields[place].score:.2f}."
        )

    def _set_place(self, place: int | None) -> None:
        self.place = place
        self.workspace.overlays.chosen = self.chosen
        self.workspace.overlays.redraw()
        self.chose.emit()

    def _on_changed(self) -> None:
        case = self.workspace.case
        subject = (case, case.run.path) if case and case.run else None
        if subject != self._subject:
            self._subject, self._doubts_seen, self.survey, self.place = subject, 0, None, None
            self._decided.clear()
            self._surveying.forget()
            self.surveyed.emit()
            self._set_place(None)
        self._soon.start()

    def _on_tile(self) -> None:
        if not self._between_tiles.isActive():
            self._between_tiles.start()

    def _start(self) -> None:
        case = self.workspace.case
        if case is not None and case.surveyor is not None:
            self._surveying.ask(partial(case.surveyor.survey, case.threshold))

    def _on_surveyed(self, survey: Survey) -> None:
        chosen, self.survey = self.chosen, survey
        if not self.busy and not self.workspace.saving.under_way:
            self._decided.clear()
        same = (at for at, spot in enumerate(survey.spots) if chosen and spot.box == chosen.box)
        self.place = next(same, None)
        self.surveyed.emit()
        if chosen is not None:
            self._set_place(self.place)
