"""Keeps the proposal in step with the reader's strokes while the Scribble tool is in hand, and accepts it."""

from collections.abc import Callable
from dataclasses import replace

from qtpy.QtCore import QObject, Signal

from napari_hcrf.engine.scribbles.request import Answer, OutlineRequest, Preparing
from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import QUEUED, delay
from napari_hcrf.gui.layers.drawing import PROPOSAL
from napari_hcrf.gui.navigator import Navigator
from napari_hcrf.gui.scribble import Scribble
from napari_hcrf.gui.tools import Tools
from napari_hcrf.review.scribbles import OFF_THE_TISSUE, Proposal, Scope, fragments_under
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.settings import Settings

_NOT_CLASSIFIED = "Classify the slide first: a proposal starts from the model's work."
_BLIND = "A proposal shows the model's work, which is hidden until you give your verdict."
_NOT_SEEN = "Nothing was accepted, as the proposal for your last stroke is not on screen."


class Scribbling(QObject):
    changed = Signal()

    def __init__(self, tools: Tools, navigator: Navigator) -> None:
        super().__init__(navigator.current)
        self._tools, self._navigator, self._current = tools, navigator, navigator.current
        self.settings: Callable[[], Settings] = lambda: self._current.settings
        """Gives the model whose features are used."""
        self.scope = Scope.FRAGMENT
        self.gesture: Scribble | None = None
        self.answer: Answer | None = None
        """The latest for the strokes as they now are; None while there are none, or the tool is down."""
        self._request: OutlineRequest | None = None
        self._asked: tuple | None = None
        self._soon = delay(self, 300, self._ask)
        tools.changed.connect(self._on_tool)
        self._current.classifier.answered.connect(self._on_answer, QUEUED)
        self._current.view_moved.connect(self._on_view_moved)
        for signal in (self._current.changed, self._current.marks_changed, navigator.measured):
            signal.connect(self._ask)

    @property
    def busy(self) -> bool:
        return isinstance(self.answer, Preparing)

    def set_scope(self, scope: Scope) -> None:
        self.scope = scope
        self._ask()

    def accept(self) -> None:
        """Make the proposal the reader's marks. It must be the one for all their strokes, and on screen."""
        overlays, proposal = self._current.overlays, self.answer
        if proposal is None:
            return
        is_shown = PROPOSAL in overlays.layers and overlays.layers[PROPOSAL].visible
        if not (is_shown and overlays.drawing and overlays.drawing.proposal is proposal):
            self._current.say(_NOT_SEEN)
            return
        self._current.say("")
        self._current.edit(lambda review: review.accept_proposal(self.scope))
        self._ask()

    def clear(self) -> None:
        if self.gesture is not None:
            self.gesture.cancel()

    def _on_tool(self) -> None:
        gesture = self._tools.gesture if isinstance(self._tools.gesture, Scribble) else None
        if gesture is self.gesture:
            return
        self.gesture = gesture
        if gesture is not None:
            gesture.events.stroked.connect(self._ask)
            gesture.events.confirmed.connect(self.accept)
        self._ask()

    def _on_view_moved(self) -> None:
        if self.gesture is not None:
            self._soon.start()

    def _ask(self) -> None:
        """Ask again if anything that the proposal rests on has changed."""
        review = self._current.review if self.gesture else None
        basis = self._basis(review) if review else None
        if basis == self._asked:
            return
        self._asked, self._request = basis, None
        answer: Answer | None = Preparing(0, 0) if review and review.strokes else None
        try:
            self._request = self._new_request(review) if review else None
        except HcrfError as error:
            answer = str(error)
        if review is None or self._request is None:
            self._current.classifier.inference.stop_outlining()
        else:
            self._current.classifier.inference.outline(review.slide, self._request)
        self._show(answer)

    def _basis(self, review: SlideReview) -> tuple:
        measures = self._navigator.measures if self.scope == Scope.FRAGMENT else None
        return (
            (review, review.predictions, review.threshold, self._current.revision, self.settings()),
            (self.scope, review.strokes or self._current.view_box()),
            measures and [fragment.box for fragment in measures.fragments],
        )

    def _new_request(self, review: SlideReview) -> OutlineRequest | None:
        """None while the fragments have yet to be found."""
        if review.run is None or review.withholds_model:
            raise HcrfError(_BLIND if review.withholds_model else _NOT_CLASSIFIED)
        whole, view, measures = Box.of(review.slide.shape), self._current.view_box(), self._navigator.measures
        paths = review.run.path, review.result.path
        request = OutlineRequest(*paths, review.reader, review.threshold, self.settings(), review.strokes)
        if self.scope == Scope.SLIDE:
            return replace(request, boxes=(whole,), ahead=whole)
        if self.scope == Scope.VIEW:
            return replace(request, boxes=tuple({stroke.view for stroke in review.strokes}), ahead=view)
        if measures is None:
            return None
        seen = [fragment.box for fragment in measures.fragments if fragment.box.clip(view).area]
        ahead = Box.union(seen) if seen else None
        if not review.strokes:
            return replace(request, ahead=ahead)
        blocks = fragments_under(review.strokes, measures)
        if not blocks.any():
            raise HcrfError(OFF_THE_TISSUE)
        box = Box.around(blocks).scale(measures.lattice.step)
        return replace(request, boxes=(box,), blocks=(measures.lattice, blocks), ahead=ahead)

    def _on_answer(self, request: OutlineRequest, answer: Answer) -> None:
        if request is self._request and answer != self.answer:
            self._show(answer)

    def _show(self, answer: Answer | None) -> None:
        """The last proposal stays on screen while the next is made."""
        self.answer, review, overlays = answer, self._current.review, self._current.overlays
        if review is not None and not isinstance(answer, Preparing):
            review.proposal = answer if isinstance(answer, Proposal) else None
            if review.proposal is None:
                overlays.remove(PROPOSAL)
            else:
                overlays.add(PROPOSAL)
            overlays.redraw()
        self.changed.emit()
