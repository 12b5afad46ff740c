"""The pathologist's own verdict and note, stored beside the model's and never over it."""

from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store import records
from napari_hcrf.store.actions import user_name

_FILE = "opinion.json"


class Opinion(records.Record):
    verdict: Verdict | None = None
    note: str = ""
    author: str = ""
    time: datetime | None = None
    threshold: float | None = None
    """The attention threshold that they chose; None for the model's own."""


def load_opinion(result_path: Path) -> Opinion:
    path = result_path / _FILE
    return records.load(Opinion, path) if path.exists() else Opinion()


def save_opinion(result_path: Path, opinion: Opinion) -> None:
    records.save(opinion, result_path / _FILE)


def change_opinion(result_path: Path, **changes: object) -> None:
    """Change some fields and keep the rest, which another window may have written."""
    if changes.keys() - {"threshold"}:
        changes |= {"author": user_name(), "time": datetime.now(UTC).replace(microsecond=0)}
    with records.writing(result_path), FileLock(result_path / "opinion.lock"):
        save_opinion(result_path, load_opinion(result_path).model_copy(update=changes))
