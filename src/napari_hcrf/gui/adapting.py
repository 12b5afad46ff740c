"""Teach a model from the corrections, by way of the training package's command. Nothing here touches Qt."""

import json
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from napari_hcrf.engine.worker.client import start_python
from napari_hcrf.errors import ModelError
from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.progress import OnProgress, part
from napari_hcrf.settings import home
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.records import writing
from napari_hcrf.store.result import Result

TRAINING_PACKAGE = "napari_hcrf_training"
_DATASET_SHARE = 0.1
_SCRATCH = ".adapting-"


def can_adapt() -> bool:
    return find_spec(TRAINING_PACKAGE) is not None


def clear_leftovers() -> None:
    """A window that was killed while it adapted has left pictures of slides behind."""
    for lock in home().glob(f"models/{_SCRATCH}*/lock"):
        with suppress(OSError):  # its lock is held while another window works in it
            with FileLock(lock, timeout=0):
                pass
            shutil.rmtree(lock.parent)


@contextmanager
def _scratch(models: Path) -> Iterator[Path]:
    """Hidden and beside the models: patients' pictures stay here, and half a model is not listed."""
    models.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=models) as folder, FileLock(Path(folder, "lock")):
        yield Path(folder)


class Adapted(NamedTuple):
    model: str
    report: dict[str, Any]
    slides_left_out: int

    @property
    def is_worse(self) -> bool:
        """By Dice where tumour was held aside, as that weighs false alarms too."""
        dice, false_alarms = self._change("dice"), self._change("false_alarm_share")
        return dice[1] < dice[0] if dice else bool(false_alarms and false_alarms[1] > false_alarms[0])

    def _change(self, measure: str) -> tuple[float, float] | None:
        before, after = self.report["before"][measure], self.report["after"][measure]
        return None if before is None or after is None else (before, after)

    def in_words(self) -> str:
        use = (
            "It did worse, so it is listed but not selected."
            if self.is_worse
            else "Classify again to use it."
        )
        lines = [f"Made {self.model}.", use]
        dice, false_alarms = self._change("dice"), self._change("false_alarm_share")
        if dice or false_alarms:
            lines.append(f"On {self.report['held_aside']} field(s) held aside, before → after:")
        else:
            lines.append("There were too few corrections to hold some aside, so the change was not measured.")
        if dice:
            lines.append("Tumour overlap (Dice) {:.2f} → {:.2f}".format(*dice))
        if false_alarms:
            lines.append("Benign called tumour {:.1%} → {:.1%}".format(*false_alarms))
        if self.slides_left_out:
            lines.append(f"{self.slides_left_out} slide(s) were left out, as their files were not found.")
        return "\n".join(lines)


class Adaptation:
    """`run` blocks; `stop` may be called from another thread."""

    def __init__(
        self, model: str, results: list[Path], slide: Slide | None, reader: str | None = None
    ) -> None:
        self._model, self._results, self._slide = model, results, slide
        self._reader = reader
        self._process: subprocess.Popen | None = None
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()
        if self._process is not None:
            self._process.kill()

    def run(self, on_progress: OnProgress) -> Adapted:
        def progress(share: float) -> None:
            if self._stopped.is_set():
                raise CancelledError
            on_progress(share)

        results = [path for path in self._results if self._has_slide(Result(path))]
        if not results:
            raise ModelError(
                "There is nothing to learn from yet. Accept, reject or paint some regions first."
            )
        name = f"{Path(self._model).name.partition('-adapted-')[0]}-adapted-{datetime.now():%Y%m%d-%H%M%S}"
        models = home() / "models"
        with writing(models), _scratch(models) as folder:
            data, out = folder / "data", folder / name
            write_dataset(
                results,
                data,
                reader=self._reader,
                slide=self._slide,
                progress=part(progress, 0, _DATASET_SHARE),
            )
            report = self._train(data, out, part(progress, _DATASET_SHARE, 1 - _DATASET_SHARE))
            out.rename(models / name)
        return Adapted(name, report, len(self._results) - len(results))

    def _has_slide(self, result: Result) -> bool:
        is_open = self._slide is not None and self._slide.fingerprint == result.record.fingerprint
        return is_open or (result.record.path is not None and Path(result.record.path).exists())

    def _train(self, data: Path, out: Path, progress: OnProgress) -> dict[str, Any]:
        options = "--model", self._model, "--data", str(data), "--out", str(out), "--json"
        report: dict[str, Any] = {}
        with tempfile.TemporaryFile() as errors:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
            with start_python("-X", "utf8", "-m", TRAINING_PACKAGE, "adapt", *options, **pipes) as process:
                self._process = process
                try:
                    progress(0)
                    for report in map(json.loads, process.stdout or ()):
                        progress(report.get("progress", 1))
                except BaseException:
                    process.kill()
                    raise
            progress(1)
            if process.returncode or "model" not in report:
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip().splitlines()
                raise ModelError(said[-1] if said else "Adapting stopped unexpectedly. No model was made.")
        return report
