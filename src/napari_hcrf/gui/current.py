"""The slide that one napari window shows, and who is reading it. It outlives the dock."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Shapes
from napari.utils.notifications import show_error
from qtpy.QtCore import QObject, QTimer, Signal

from napari_hcrf.engine.worker.client import Job
from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.geometry import Box, Pair
from napari_hcrf.gui.classifier import Classifier
from napari_hcrf.gui.layers.drawing import ATTENTION, NOT_JUDGED, PROBABILITY
from napari_hcrf.gui.layers.overlays import Overlays
from napari_hcrf.gui.layers.slide_layers import SlideLayers
from napari_hcrf.gui.layers.view import View
from napari_hcrf.gui.opening import slide_of
from napari_hcrf.gui.run_watch import RunWatch
from napari_hcrf.gui.saving import NOT_SAVED, Saving
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.blind import Blind
from napari_hcrf.review.results import ResultFinder, settings_for, settings_in_list
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.settings import MPP_AT_20X, Settings
from napari_hcrf.store.readers import reader_name
from napari_hcrf.store.region import Region

_POLL_MS = 1000
_OVERHANG_PX = 64


class CurrentSlide(QObject):
    changed = Signal()
    """Another slide is shown, or its run, threshold or opinion has changed."""
    switched = Signal()
    """Another slide is shown, or another reader has it. `changed` follows."""
    view_moved = Signal()
    marks_changed = Signal()
    """The corrections on disk have changed."""
    said = Signal(str, bool)
    """A sentence for the user, and whether it is of a failure."""

    def __init__(self, viewer: Any, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.settings = Settings()
        """Where the widgets start from; the command line may change it."""
        self.is_one_of_many = False
        """Whether there is a worklist, so that a size in the settings was not given for this very slide."""
        self.result_finder = ResultFinder(self.settings.store)
        self.review: SlideReview | None = None
        self.view: View | None = None
        self.reader = reader_name()
        self.blind: Blind = "off"
        self.keeps_to_tissue = True
        self.message = "", False
        self.revision = 0
        self.saving = Saving(self)
        self.saving.changed.connect(self._on_saved)
        self.saving.complaint.connect(self.complain)
        self.saving.refused.connect(self.say)
        self.overlays = Overlays(self, viewer, lambda: self.power)
        self.overlays.failed.connect(self.complain)
        self.overlays.edited.connect(self._on_edited)
        self.classifier = Classifier(self)
        self.run_watch = RunWatch(self)
        viewer.scene.camera.events.connect(self._on_camera)
        # Another window or a command may write to the same result.
        self._poll = QTimer(self)
        self._poll.timeout.connect(self.reload)
        self._poll.start(_POLL_MS)
        self._summary: Summary | None = None
        self.changed.connect(self._show_unjudged)
        self.slides = SlideLayers(self, viewer)
        self.slides.switched.connect(self._attach)
        self.slides.moved.connect(lambda: self.overlays.attach(self.review, self.view))
        self.slides.look()

    @property
    def running(self) -> bool:
        """Whether the slide on show is being classified."""
        job, progress = self.classifier.job, self.classifier.progress
        if job is None or self.review is None:
            return False
        return self.classifier.is_urgent or (
            progress is not None and progress.result == self.review.result.path
        )

    @property
    def busy(self) -> bool:
        """Whether the layers have yet to catch up with the store and the view."""
        return self.overlays.busy or self.run_watch.busy or self.saving.under_way

    @property
    def spacing_um(self) -> Pair | None:
        """The pixel size of the run on show, or else the slide's own."""
        if self.review is None:
            return None
        return self.review.run.provenance.spacing_um if self.review.run else self.review.slide.spacing_um

    @property
    def power(self) -> float | None:
        """The view's magnification, as that of the objective whose pixels the screen shows."""
        if self.view is None or self.spacing_um is None:
            return None
        return 20 * MPP_AT_20X / (self.view.per_screen_px() * self.spacing_um[0] or math.inf)

    def set_power(self, power: float) -> None:
        if self.power:
            self.viewer.scene.camera.zoom *= power / self.power

    def set_reader(self, name: str) -> None:
        """Show and change this reader's work from now on."""
        try:
            self.reader = reader_name(name)
        except HcrfError as error:
            self.say(str(error))
            return
        self._attach(self.slides.image, is_same_slide=True)

    def set_blind(self, blind: Blind) -> None:
        self.blind = blind
        self._attach(self.slides.image, is_same_slide=True)

    def keep_to_tissue(self, keeps: bool) -> None:
        """Say whether the tools leave the glass unmarked."""
        self.overlays.commit()
        self.keeps_to_tissue = keeps
        if self.review is not None:
            self.review.keeps_to_tissue = keeps

    def choose_run(self, key: str) -> None:
        """Show and export another finished run from now on."""
        if self.review is not None:
            try:
                self.review.result.choose_run(key)
                self.review.watched = None
            except HcrfError as error:  # A result that cannot be written to can still be looked at.
                self.review.watched = key
                self.complain(str(error))
            self.reload()

    def edit(self, change: Callable[[SlideReview], object]) -> None:
        """Do something as the reader, after their last stroke, and have all that shows it follow."""
        if self.review is None:
            return
        self.overlays.commit()
        opinion = self.review.opinion
        try:
            change(self.review)
        except HcrfError as error:
            self.say(str(error))
            return
        if self.review.predictions and self.review.predictions.withheld != self.review.withholds_model:
            self.reload()
        if opinion.thresholds != self.review.opinion.thresholds:
            self.overlays.redraw()
        if opinion != self.review.opinion:
            self.changed.emit()
        self.saving.note_edit()

    def say(self, text: str) -> None:
        if text or not self.saving.failure:
            self.message = text, False
            self.said.emit(*self.message)

    def complain(self, text: str) -> None:
        if self.message != (text, True):
            self.message = text, True
            self.said.emit(*self.message)
            show_error(text.replace("<", "‹"))  # napari would take it for markup

    def given_scale(self) -> Settings:
        """Settings with the pixel size that the user has already given for this slide, if any."""
        if self.review is None:
            return self.settings
        result, stated = self.review.result, self.review.slide.spacing_um
        if self.is_one_of_many:
            return settings_in_list(result, stated, self.settings)
        return settings_for(result, self.settings.for_size(stated))

    def view_box(self) -> Box:
        return self.view.box() if self.view else Box(0, 0, 0, 0)

    def view_region(self) -> Region:
        if self.view is None or not self.view_box().area:
            raise SettingsError("None of the slide is in view.")
        # The last pixels of the predictions' grid may have their centres just off the slide.
        return Region.of(self.view.box(overhang=_OVERHANG_PX))

    def drawn_region(self) -> Region:
        """The shapes in the selected Shapes layer, or else in the top one."""
        layers = [*self.viewer.layers, self.viewer.layers.selection.active]
        drawn = [layer for layer in layers if isinstance(layer, Shapes) and layer.nshapes and layer.visible]
        region = self.view.region_of(drawn[-1]) if drawn and self.view else None
        if region is None:
            raise SettingsError("Draw a rectangle, an ellipse or a polygon first.")
        return region

    def classify(self, settings: Settings, region: Region | None = None) -> None:
        if self.review is None or (self.running and self.classifier.is_urgent):
            return
        self.say("")
        self.slides.show_pixel_size(settings.for_size(self.review.slide.spacing_um).given_mpp)
        self.classifier.run_now(
            Job(self.review.slide, replace(settings, out=self.review.result.path), region)
        )
        self.run_watch.tell_view()
        self.overlays.add(ATTENTION)
        self.overlays.offer(PROBABILITY)

    def flush(self) -> None:
        """Return once every stroke and the threshold are on disk."""
        self.overlays.commit()
        if self.review is not None:
            self.review.editor.flush()

    def reviewed_results(self) -> list[Path]:
        return self.result_finder.with_marks(self.reader)

    def reload(self, afresh: bool = False) -> None:
        if self.review is None:
            return
        had_run, revision, changed = self.review.run is not None, self.revision, False
        try:
            changed = self.review.reload(afresh)
            revision = self.review.editor.corrections.revision()
        except HcrfError as error:
            self.complain(str(error))
        if not had_run and self.review.run is not None:
            self.overlays.offer(PROBABILITY)
        if changed or revision != self.revision:
            self.overlays.redraw()
        if changed:
            self.changed.emit()
        if revision != self.revision:
            self.revision = revision
            self.marks_changed.emit()

    def change_opinion(self, **changes: object) -> None:
        self.edit(lambda review: review.change_opinion(**changes))

    def _attach(self, image: Any, is_same_slide: bool = False) -> None:
        self.overlays.commit()
        if self.classifier.is_urgent and not is_same_slide:
            self.classifier.stop()
        if self.review is not None:
            self.review.close()
        self.review, self.view, self.revision = None, None, 0
        self.say("")
        if image is not None:
            try:
                slide = slide_of(image)
                result = self.result_finder.result_for(slide)
                self.review = SlideReview(
                    slide, result, self.saving.editor_for(result.path, self.reader), self.blind
                )
                self.review.keeps_to_tissue = self.keeps_to_tissue
                self.view = View(self.viewer, image, slide.shape)
            except HcrfError as error:
                self.say(str(error))
        self.overlays.attach(self.review, self.view)
        if ATTENTION not in self.overlays.layers:
            self.overlays.add(ATTENTION)
        self.reload()
        if self.review is not None:
            if self.viewer.layers.selection.active is image:  # So that the keys of the tools work at once.
                self.viewer.layers.selection.active = self.overlays.layers[ATTENTION]
            self.slides.show_pixel_size(self.given_scale().given_mpp)
        self.switched.emit()
        self.changed.emit()
        self.marks_changed.emit()

    def _show_unjudged(self) -> None:
        """Add the layer once for each verdict that speaks of such tissue, so that it can be removed again."""
        summary = self.review.summary if self.review else None
        if summary != self._summary and summary is not None and summary.unjudged:
            self.overlays.add(NOT_JUDGED)
        self._summary = summary

    def _on_edited(self) -> None:
        self.saving.note_edit()
        self.overlays.redraw()

    def _on_saved(self) -> None:
        if not self.saving.failure and self.message[0].startswith(NOT_SAVED):
            self.say("")
        if not self.saving.under_way:
            self.reload()
            self.overlays.redraw()

    def _on_camera(self, _: object) -> None:
        self.view_moved.emit()
