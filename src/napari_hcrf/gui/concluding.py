"""The keys that give a verdict and go on to the next slide."""

from qtpy.QtCore import QObject, Signal

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.review.slide_review import SlideReview


class Concluding(QObject):
    next_wanted = Signal()

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__(current)
        self._current = current
        self._warned = False
        current.switched.connect(self._forget_warning)

    def clear(self) -> None:
        """Call the slide benign and go on. Against the model's doubt or verdict, it takes a second press."""
        current, review = self._current, self._current.review
        if review is None:
            return
        if current.running:
            current.say("Wait for the analysis to end.")
            return
        whole = review.run.summary() if review.run else None
        is_cleared = whole is not None and whole.verdict == "normal"
        # Reading blind, the question is asked of every slide, or it would give the model's verdict away.
        if not self._warned and (review.withholds_model or not is_cleared):
            self._warned = True
            doubt = "" if review.withholds_model else "The model has not cleared this slide. "
            current.say(f"{doubt}Press C again to call it benign.")
            return
        current.edit(SlideReview.call_benign)
        self._go_on_if_benign()

    def call_carcinoma(self) -> None:
        """Give that verdict, and stay, as its type and its foci are yet to be settled."""
        self._current.change_opinion(verdict="abnormal")

    def go_on(self) -> None:
        self.next_wanted.emit()

    def _go_on_if_benign(self) -> None:
        """Only once that verdict is on disk, so that a refusal is not missed."""
        try:
            self._current.flush()
        except HcrfError:  # It has been said already.
            return
        self._current.reload()
        review = self._current.review
        if review is not None and review.opinion.verdict == "normal":
            self.go_on()

    def _forget_warning(self) -> None:
        self._warned = False
