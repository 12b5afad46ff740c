"""The viewer's end of the process that runs the networks. The process stays warm between jobs."""

import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_hcrf.engine.progress import Progress
from napari_hcrf.engine.scribbles.request import Answer, OutlineRequest
from napari_hcrf.engine.worker import process as inference_process
from napari_hcrf.errors import HcrfError, SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.watching import Watched
from napari_hcrf.store.region import Region

CRASHED = (
    "The analysis stopped unexpectedly. Your corrections and the finished parts are kept; classify to go on."
)
OUTLINING_CRASHED = "The proposal stopped unexpectedly. Your strokes are kept; draw another to try again."
_POLITENESS = 5


@dataclass(frozen=True, eq=False)
class Job:
    slide: Slide | Path
    settings: Settings
    region: Region | None = None


class _Outlining(NamedTuple):
    number: int
    slide: Slide
    request: OutlineRequest


def start_python(*arguments: str, **options: Any) -> subprocess.Popen:
    """Start a process that gives way to the window, and imports nothing from the working folder."""
    command = [sys.executable, "-P", *arguments]
    # torch's threads spin while they wait for each other, which crawls as soon as the cores are shared.
    options["env"] = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS
        return subprocess.Popen(command, creationflags=flags, **options)
    process = subprocess.Popen(command, **options)
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + _POLITENESS)
    return process


class Inference:
    """The callbacks come from another thread. Every job ends with one `on_end`, whose text is any failure.

    `on_answer` hears only of the latest request for an outline.
    """

    def __init__(
        self,
        on_progress: Callable[[Job, Progress], object],
        on_end: Callable[[Job, str], object],
        on_answer: Callable[[OutlineRequest, Answer], object],
    ) -> None:
        self.process: subprocess.Popen | None = None
        self._on_progress, self._on_end, self._on_answer = on_progress, on_end, on_answer
        self._outlining: _Outlining | None = None
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._sender = ThreadPoolExecutor(1, "hcrf-send")  # A full pipe must not stall the window.

    def warm(self, settings: Settings) -> None:
        """Load torch and the model before they are needed."""
        with self._lock:
            self._send(self._started(), "warm", settings)

    def run(self, job: Job) -> None:
        """Start a job in place of any other."""
        with self._lock:
            process, number = self._started(), next(self._numbers)
            self._jobs[number] = job
            self._send(process, "want", number)
            self._send(process, "classify", number, _opener(job.slide), job.settings, job.region)

    def cancel(self) -> None:
        self._send(self.process, "want", None)

    def outline(self, slide: Slide, request: OutlineRequest) -> None:
        """Ask for a proposal in place of any other. A job that is running waits for it, and then goes on."""
        with self._lock:
            process, number = self._started(), next(self._numbers)
            self._outlining = _Outlining(number, slide, request)
            self._send(process, "outline", (number, _opener(slide), request))

    def stop_outlining(self) -> None:
        self._outlining = None
        self._send(self.process, "outline", None)

    def in_view(self, box: Box | None) -> None:
        self._send(self.process, "in_view", box)

    def close(self) -> None:
        with self._lock:
            process, self.process, self._jobs, self._outlining = self.process, None, {}, None
        if process is not None:
            process.kill()
            process.wait()

    def _started(self) -> subprocess.Popen:
        if self.process is None:
            command = f"from {inference_process.__name__} import main; main()"
            self.process = start_python("-c", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._jobs = {}
            threading.Thread(target=self._listen, args=(self.process, self._jobs), daemon=True).start()
        return self.process

    def _send(self, process: subprocess.Popen | None, *message: object) -> None:
        if process is not None:
            with suppress(RuntimeError):  # Python is exiting.
                self._sender.submit(_write, process, pickle.dumps(message))

    def _listen(self, process: subprocess.Popen, jobs: dict[int, Job]) -> None:
        assert process.stdout is not None and process.stdin is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError), process.stdout:
            while True:
                kind, number, *details = pickle.load(process.stdout)
                outlining = self._outlining
                outlining = outlining if outlining and outlining.number == number else None
                if kind == "read":
                    self._send(process, "pixels", _read(outlining or jobs.get(number), *details))
                elif kind == "answer":
                    if outlining is not None:
                        self._on_answer(outlining.request, *details)
                elif kind == "progress":
                    self._on_progress(jobs[number], *details)
                else:
                    self._on_end(jobs.pop(number), *details)
        process.kill()
        process.wait()
        with suppress(OSError):
            process.stdin.close()
        with self._lock:
            if self.process is not process:
                return
            self.process, outlining, self._outlining = None, self._outlining, None
        if outlining is not None:
            self._on_answer(outlining.request, OUTLINING_CRASHED)
        for job in jobs.values():
            self._on_end(job, CRASHED)


def _opener(slide: Slide | Path) -> Callable[[], Slide]:
    if isinstance(slide, Path):
        return partial(open_slide, slide)
    if slide.opener is None and isinstance(slide.source, Watched):
        return inference_process.borrowed(slide)
    return slide.reopen


def _write(process: subprocess.Popen, message: bytes) -> None:
    assert process.stdin is not None
    with suppress(OSError, ValueError):  # The listener reports a process that has died.
        process.stdin.write(message)
        process.stdin.flush()


def _read(job: Job | _Outlining | None, level: int, box: Box) -> object:
    if job is None:
        return SlideError("Those pixels are no longer wanted.")
    assert isinstance(job.slide, Slide)
    try:
        return job.slide.source.read(level, box)
    except HcrfError as error:
        return error
    except Exception as error:  # The array is another plugin's, and may fail in any way.
        return SlideError(f"{job.slide.name} cannot be read: {error!r}.")
