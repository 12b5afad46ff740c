"""The pathologist's own verdict and note, stored beside the model's and never over it."""

from datetime import datetime
from pathlib import Path

from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store import records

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
