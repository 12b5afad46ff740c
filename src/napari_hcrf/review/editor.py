"""Saves a reader's work in the background, in order, and keeps whatever could not be saved yet."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from napari_hcrf.errors import HcrfError, ResultError
from napari_hcrf.geometry import Box, Step
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import Opinion, change_opinion, load_opinion
from napari_hcrf.store.stamps import Stamp


@dataclass
class _Edit:
    kind: str
    stamps: list[Stamp] = field(default_factory=list)
    compute: Callable[[], Iterable[Stamp]] | None = None
    verdict: Verdict | None = None
    if_empty: str = ""
    detail: str = ""


class Editor:
    """One thread gives the orders; any thread may read.

    `on_change` is called from the saving thread after each try, with a sentence if an action was refused.
    """

    def __init__(
        self,
        result_path: Path,
        reader: str | None = None,
        on_change: Callable[[str], object] = lambda refusal: None,
    ) -> None:
        self.corrections = Corrections(result_path, reader)
        self.reader = self.corrections.reader
        self.version = 0
        """Rises with each order, so that a picture drawn before it can be known as stale."""
        self.failure = ""
        """Why the last try to save failed; empty once one succeeds."""
        self._path, self._on_change = result_path, on_change
        self._waiting: deque[_Edit | Callable[[], None]] = deque()
        self._opinion: dict[str, object] = {}
        self._lock = threading.Lock()
        # Python waits for this thread on exit, so quitting right after a stroke keeps it.
        self._saver = ThreadPoolExecutor(1, "hcrf-save")

    @property
    def unsaved(self) -> bool:
        return bool(self._waiting or self._opinion)

    def add(
        self,
        kind: str,
        stamps: Iterable[Stamp] = (),
        compute: Callable[[], Iterable[Stamp]] | None = None,
        verdict: Verdict | None = None,
        if_empty: str = "",
        detail: str = "",
    ) -> None:
        """Store an action. If `compute` is given it makes the stamps, and `stamps` only show until then.

        `if_empty` is what to say should it turn out to mark nothing, and `detail` how it was made.
        """
        if verdict is not None:
            with self._lock:
                self._opinion = {name: value for name, value in self._opinion.items() if name != "verdict"}
        pieces = [piece for stamp in stamps for piece in stamp.pieces()]
        self._order(_Edit(kind, pieces, compute, verdict, if_empty, detail))

    def undo(self) -> None:
        # While saving fails an undo could not show, and would take strokes away later and unseen.
        if not self.failure:
            self._order(self.corrections.undo)

    def redo(self) -> None:
        if not self.failure:
            self._order(self.corrections.redo)

    def change_opinion(self, **changes: object) -> None:
        with self._lock:
            self._opinion = self._opinion | changes
        self.save()

    def opinion(self) -> Opinion:
        unsaved = self._opinion
        return load_opinion(self._path, self.reader).model_copy(update=unsaved)

    def marks(self, box: Box, step: Step = 1) -> np.ndarray:
        """The stored marks with those that are still on their way."""
        with self._lock:
            stamps = [stamp for edit in self._waiting if isinstance(edit, _Edit) for stamp in edit.stamps]
        marks = self.corrections.marks(box, step)
        for stamp in stamps:
            stamp.press(marks, box, step)
        return marks

    def save(self) -> Future[None]:
        """Try to write all that waits."""
        return self._saver.submit(self._save)

    def flush(self) -> None:
        """Return when everything is on disk."""
        self.save().result()
        if self.unsaved:
            raise ResultError(self.failure)

    def _order(self, order: _Edit | Callable[[], None]) -> None:
        with self._lock:
            self._waiting.append(order)
        self.version += 1
        self.save()

    def _save(self) -> None:
        if not self.unsaved:
            return
        try:
            while self._waiting:
                self._carry_out(self._waiting[0])
                with self._lock:
                    self._waiting.popleft()
            if changes := self._opinion:
                change_opinion(self._path, self.reader, **changes)
                with self._lock:
                    if self._opinion is changes:
                        self._opinion = {}
            self.failure = ""
        except Exception as error:  # Whatever the cause, the work must stay and the user must hear.
            self.failure = str(error) or repr(error)
        self._on_change("")

    def _carry_out(self, order: _Edit | Callable[[], None]) -> None:
        if not isinstance(order, _Edit):
            order()
            return
        if order.compute is not None:
            try:
                order.stamps = [piece for stamp in order.compute() for piece in stamp.pieces()]
            except HcrfError as error:
                order.stamps, order.verdict, order.if_empty = [], None, ""
                self._on_change(str(error))
            except Exception as error:  # Left in the queue, it would keep later strokes from being saved.
                order.verdict, order.if_empty = None, ""
                self._on_change(f"That failed, and only what was on screen is kept: {error!r}.")
            order.compute = None
        if not self.corrections.add(order.kind, order.stamps, order.detail, order.verdict) and order.if_empty:
            self._on_change(order.if_empty)
