"""Bring a slide's database from nothing, or from version 1, to version 2.

Version 1 had one set of marks for everybody, and one opinion in a file of its own.
"""

import json
import sqlite3
from datetime import datetime
from pathlib import Path

import numpy as np

from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store import records
from napari_hcrf.store.readers import reader_key, reader_name
from napari_hcrf.store.stamps import STAMP_COLUMNS, Mark, Stamp, touching

OLD_OPINION = "opinion.json"

# `undone` is 0 for an action in force, 1 if it can be redone, and 2 if it cannot. Boxes are in level-0
# pixels. `author` is a name as it was typed, and `reader` its key. An opinion's `value` is JSON; one that
# came with an action is in force while that is.
_STATEMENTS = """
CREATE TABLE IF NOT EXISTS actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, author TEXT, time TEXT,
    top INTEGER, left_ INTEGER, bottom INTEGER, right_ INTEGER, undone INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS stamps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, action INTEGER,
    top INTEGER, left_ INTEGER, bottom INTEGER, right_ INTEGER,
    corner_row INTEGER, corner_column INTEGER, step INTEGER, grid_down REAL, grid_across REAL,
    width INTEGER, marks BLOB);
ALTER TABLE actions ADD reader TEXT;
ALTER TABLE actions ADD detail TEXT DEFAULT '';
CREATE TABLE opinions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, reader TEXT, author TEXT, time TEXT, field TEXT, value TEXT,
    action INTEGER);
PRAGMA user_version = 2
"""


class _OldOpinion(records.Record):
    verdict: Verdict | None = None
    note: str = ""
    author: str = ""
    time: datetime | None = None
    threshold: float | None = None


def migrate(connection: sqlite3.Connection, result_path: Path) -> None:
    """Runs inside the caller's transaction, so a kill leaves the old version whole."""
    for statement in _STATEMENTS.split(";"):  # executescript would commit first
        connection.execute(statement)
    connection.create_function("reader_key", 1, reader_key)
    connection.execute("UPDATE actions SET reader = reader_key(author)")
    if connection.execute("SELECT count(DISTINCT reader) FROM actions").fetchone()[0] > 1:
        _settle_confirmations(connection)
    if (result_path / OLD_OPINION).exists():
        _take_opinion(connection, records.load(_OldOpinion, result_path / OLD_OPINION), result_path)


def _take_opinion(connection: sqlite3.Connection, old: _OldOpinion, result_path: Path) -> None:
    """A threshold alone was not signed. It goes to whoever marked last, for the model that was shown."""
    last = connection.execute("SELECT author FROM actions ORDER BY id DESC").fetchone()
    author = old.author or (last[0] if last else reader_name())
    fields: dict[str, object] = {"verdict": old.verdict, "note": old.note}
    if old.threshold and (
        shown := records.load(records.SlideRecord, result_path / "result.json").current_run
    ):
        record = result_path / "runs" / shown / "run.json"
        if record.is_file():
            model = records.load(records.RunRecord, record).provenance.model_hash
            fields["thresholds"] = {model: old.threshold}
    time = old.time and old.time.isoformat()
    connection.executemany(
        "INSERT INTO opinions VALUES (NULL, ?, ?, ?, ?, ?, NULL)",
        [
            (reader_key(author), author, time, name, json.dumps(value))
            for name, value in fields.items()
            if value
        ],
    )


def _settle_confirmations(connection: sqlite3.Connection) -> None:
    """Keep "mark reviewed" and "accept" from changing their meaning once each reader's marks stand alone.

    They gave way to anybody's marks beneath. Without those, a reader who confirmed a colleague's tumour
    would seem to have called it benign.
    """
    rows = connection.execute(
        "SELECT stamps.id, stamps.top, stamps.left_, stamps.bottom, stamps.right_, reader FROM stamps "
        "JOIN actions ON actions.id = action WHERE undone < 2 ORDER BY stamps.id"
    ).fetchall()
    index = np.array([row[:5] for row in rows], np.int64).reshape(-1, 5)
    owners = {row[0]: row[5] for row in rows}

    def load(number: int) -> Stamp:
        query = f"SELECT {STAMP_COLUMNS} FROM stamps WHERE id = ?"
        return Stamp.unpack(*connection.execute(query, (number,)).fetchone())

    settled = {}
    for place, (number, owner) in enumerate(owners.items()):
        stamp = load(number)
        if not np.isin(stamp.marks, (Mark.CONFIRM_TUMOUR, Mark.CONFIRM_BENIGN)).any():
            continue
        beneath = touching(index[:place], stamp.box)[:, 0].tolist()
        if all(owners[each] == owner for each in beneath):
            continue
        box, grid = stamp.extent, stamp.grid
        before, alone = np.zeros((2, *box.shape), np.uint8)
        for each in beneath:
            load(each).press(before, box, grid)
            if owners[each] == owner:
                load(each).press(alone, box, grid)
        after = before.copy()
        stamp.press(after, box, grid)
        stamp.press(alone, box, grid)
        marks = stamp.marks.repeat(stamp.step, 0).repeat(stamp.step, 1)
        differs = (alone != after) & (marks != Mark.NONE.value)
        marks = np.where(differs, after * (after != before), marks)
        settled[number] = Stamp.over(box, grid, marks).pack()
    connection.executemany(
        f"UPDATE stamps SET ({STAMP_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
        [(*packed, number) for number, packed in settled.items()],
    )
