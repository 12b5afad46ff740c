"""Work off the window's thread."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_hcrf.errors import HcrfError

QUEUED = Qt.ConnectionType.QueuedConnection


def emitter(owner: QObject, signal: str) -> Callable[..., None]:
    """Emits a signal from any thread, and does nothing once the window has gone."""

    def emit(*arguments: object) -> None:
        with suppress(RuntimeError):
            getattr(owner, signal).emit(*arguments)

    return emit


def delay(parent: QObject, milliseconds: int, slot: Callable[[], object]) -> QTimer:
    """A timer that calls `slot` once, that long after it was last started."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(slot)
    return timer


def relay(receiver: QObject, call: Callable[[], object], *signals: Any) -> None:
    """Connect signals to a call that is no Qt slot, for only as long as `receiver` lives."""
    slot = _Relay(receiver, call)
    for signal in signals:
        signal.connect(slot.call)


class _Relay(QObject):
    def __init__(self, parent: QObject, call: Callable[[], object]) -> None:
        super().__init__(parent)
        self._call = call

    def call(self) -> None:
        self._call()


class Latest(QObject):
    """Runs one call at a time in a thread. Of those asked for meanwhile, only the latest runs."""

    done = Signal(object)
    failed = Signal(str)
    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, "hcrf")
        self._running: Future | None = None
        self._next: Callable[[], Any] | None = None
        self._wanted = True
        self._finished.connect(self._deliver, QUEUED)

    @property
    def busy(self) -> bool:
        return self._running is not None

    def ask(self, call: Callable[[], Any]) -> None:
        self._next = call
        if self._running is None:
            self._start()

    def forget(self) -> None:
        """Drop all that was asked for, and the result of the call that is running."""
        self._next, self._wanted = None, False

    def _start(self) -> None:
        call, self._next, self._wanted = self._next, None, True
        self._running = None
        with suppress(RuntimeError):  # Python is exiting.
            self._running = self._pool.submit(call) if call else None
        if self._running is not None:
            self._running.add_done_callback(emitter(self, "_finished"))

    def _deliver(self, future: Future) -> None:
        wanted, error = self._wanted, future.exception()
        self._start()
        if not wanted or isinstance(error, CancelledError):
            return
        if error is None:
            self.done.emit(future.result())
        else:
            if not isinstance(error, HcrfError):
                logging.getLogger(__name__).error("Background work failed", exc_info=error)
            self.failed.emit(_in_words(error))


class Calls(QObject):
    """Runs every call that is asked for, and hands each outcome to the window's thread."""

    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._under_way = 0
        self._finished.connect(self._deliver, QUEUED)

    @property
    def busy(self) -> bool:
        return bool(self._under_way)

    def ask(
        self,
        pool: ThreadPoolExecutor,
        work: Callable[[], Any],
        done: Callable[[Any], object] | None,
        failed: Callable[[str], object],
    ) -> None:
        finished = emitter(self, "_finished")
        self._under_way += 1
        pool.submit(work).add_done_callback(lambda future: finished((future, done, failed)))

    def _deliver(self, outcome: tuple[Future, Callable | None, Callable]) -> None:
        future, done, failed = outcome
        self._under_way -= 1
        if future.cancelled():
            return
        if (error := future.exception()) is not None:
            failed(_in_words(error))
        elif done is not None:
            done(future.result())


def _in_words(error: BaseException) -> str:
    return str(error) if isinstance(error, HcrfError) else f"Something failed: {error!r}."
