"""A reader's own verdict, note and choices, stored beside the model's verdict and never over it."""

import json
import sqlite3
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Pair
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store.database import Database, now
from napari_hcrf.store.readers import reader_key, reader_name

Lauren = Literal["intestinal", "diffuse", "mixed", "indeterminate"]

OWN_WORDS: dict[Verdict | None, str] = {
    "abnormal": "Carcinoma",
    "normal": "No carcinoma",
    "review": "Uncertain",
    "not-assessable": "Not assessable",
    None: "Not decided",
}

_WITH_HISTORY = ("verdict", "lauren")


class Opinion(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    verdict: Verdict | None = None
    time: datetime | None = None
    """When the verdict was given."""
    lauren: Lauren | None = None
    note: str = ""
    thresholds: dict[str, float] = {}
    """The attention thresholds that the reader chose, by the model's hash."""
    excluded: tuple[Pair, ...] = ()
    """A level-0 point in each fragment that is left out of the reader's measures."""

    @property
    def lauren_type(self) -> Lauren | None:
        """The Laurén type, which only a carcinoma has."""
        return self.lauren if self.verdict == "abnormal" else None


class GivenVerdict(NamedTuple):
    verdict: Verdict | None
    time: datetime | None


def load_opinion(result_path: Path, reader: str | None = None) -> Opinion:
    fields: dict[str, object] = {}
    try:
        for field, value, time in _in_force(result_path, reader):
            fields |= {field: json.loads(value)} | ({"time": time} if field == "verdict" else {})
        return Opinion.model_validate(fields)
    except ValueError as error:
        raise ResultError(f"A reader's opinion in {result_path} is damaged.") from error


def verdict_history(result_path: Path, reader: str | None = None) -> list[GivenVerdict]:
    """Every verdict that the reader has given, oldest first."""
    return [
        GivenVerdict(json.loads(value), time and datetime.fromisoformat(time))
        for field, value, time in _in_force(result_path, reader)
        if field == "verdict"
    ]


def change_opinion(result_path: Path, reader: str | None = None, **changes: object) -> None:
    """Change some fields and keep the rest, which another window may have written."""
    checked = Opinion.model_validate(changes).model_dump(mode="json", include=set(changes))
    with Database(result_path).writing() as database:
        add_opinion(database, reader_name(reader), checked)


def add_opinion(
    database: sqlite3.Connection, reader: str, changes: Mapping[str, object], action: int | None = None
) -> None:
    key = reader_key(reader)
    for field, value in changes.items():
        if field not in _WITH_HISTORY:  # A note is saved at every key.
            database.execute("DELETE FROM opinions WHERE reader = ? AND field = ?", (key, field))
        row = key, reader, now(), field, json.dumps(value), action
        database.execute("INSERT INTO opinions VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def _in_force(result_path: Path, reader: str | None) -> list[tuple]:
    return Database(result_path).select(
        "SELECT field, value, opinions.time FROM opinions LEFT JOIN actions ON actions.id = action "
        "WHERE opinions.reader = ? AND coalesce(undone, 0) = 0 ORDER BY opinions.id",
        reader_key(reader_name(reader)),
    )
