"""One slide's folder in a store, found by the slide's fingerprint."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from napari_hcrf.errors import ResultError
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store import records
from napari_hcrf.store.records import Layout, Provenance, SlideRecord
from napari_hcrf.store.run import Run

SUFFIX = ".hcrf"
_RECORD = "result.json"


class Result:
    """Runs sit in `runs/`, one for each model and settings; a person's work sits beside them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / _RECORD).is_file():
            raise ResultError(f"{self.path} is not a result. Give the {SUFFIX} folder that classify wrote.")
        self.reload()

    @classmethod
    def find(cls, store: Path, slide: Slide) -> "Result | None":
        """The slide's result, if it has one. `store` may be that result itself. Changes nothing."""
        if (store / _RECORD).is_file():
            itself = cls(store)
            return itself if itself.record.fingerprint == slide.fingerprint else None
        found = min(store.glob(f"*-{slide.fingerprint[:20]}{SUFFIX}/{_RECORD}"), default=None)
        return cls(found.parent) if found else None

    @classmethod
    def for_slide(cls, store: Path, slide: Slide) -> "Result":
        """The slide's result, made if need be, and told where the slide now is."""
        with records.writing(store):
            store.mkdir(parents=True, exist_ok=True)
            with FileLock(store / ".lock"):
                result = cls.find(store, slide) or cls._create(store, slide)
        if slide.path is not None and result.record.path != str(slide.path):
            with result._locked():
                result._save(path=str(slide.path), name=slide.name)
        return result

    @classmethod
    def _create(cls, store: Path, slide: Slide) -> "Result":
        if (store / _RECORD).is_file():
            raise ResultError(f"{store} is the result of another slide, not a folder for results.")
        stem = re.sub(r"[^\w-]+", "_", Path(slide.name).stem)[:40]
        path = store / f"{stem}-{slide.fingerprint[:20]}{SUFFIX}"
        path.mkdir(exist_ok=True)
        record = SlideRecord(
            name=slide.name,
            path=str(slide.path) if slide.path else None,
            fingerprint=slide.fingerprint,
            shape=slide.shape,
            origin=slide.origin,
            spacing_um=slide.spacing_um,
            scale_source=slide.scale_source,
        )
        records.save(record, path / _RECORD)
        return cls(path)

    def reload(self) -> None:
        """Take in what another process has written."""
        self.record = records.load(SlideRecord, self.path / _RECORD)

    def current_run(self) -> Run | None:
        """The run that was started last."""
        return self.find_run(self.record.current_run) if self.record.current_run else None

    def find_run(self, key: str) -> Run | None:
        path = self.path / "runs" / key
        return Run(path) if (path / "run.json").is_file() else None

    def start_run(self, key: str, provenance: Provenance, layout: Layout) -> Run:
        """Open the run with this key, or make it, and show it from now on."""
        with self._locked():
            run = self.find_run(key) or Run.create(self.path / "runs" / key, provenance, layout)
            self._save(
                current_run=key, spacing_um=provenance.spacing_um, scale_source=provenance.scale_source
            )
        return run

    def note_import(self, annotation: Path) -> None:
        path = str(annotation.resolve())
        with self._locked():
            if path not in self.record.imported:
                self._save(imported=(*self.record.imported, path))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Inside, the record is the latest, and no other process changes it."""
        with records.writing(self.path), FileLock(self.path / "result.lock"):
            self.reload()
            yield

    def _save(self, **changes: object) -> None:
        self.record = self.record.model_copy(update=changes)
        records.save(self.record, self.path / _RECORD)
