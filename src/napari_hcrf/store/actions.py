"""The log of a person's actions on one slide, in SQLite.

Nothing is ever deleted or rewritten: undo only flags an action. SQLite's transactions keep the log whole
through a crash, and when two windows write to it.
"""

import getpass
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box
from napari_hcrf.store.stamps import Stamp

FORMAT_VERSION = 1

# `undone` is 0 for an action in force, 1 if it can be redone, and 2 once a later action has replaced it.
# The box of an action or a stamp is in level-0 pixels; a stamp's other columns are the fields of Stamp.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, author TEXT, time TEXT,
    top INTEGER, left_ INTEGER, bottom INTEGER, right_ INTEGER, undone INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS stamps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, action INTEGER,
    top INTEGER, left_ INTEGER, bottom INTEGER, right_ INTEGER,
    corner_row INTEGER, corner_column INTEGER, step INTEGER, grid_down REAL, grid_across REAL,
    width INTEGER, marks BLOB);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_LAST = "SELECT max(id) FROM actions WHERE undone = 0"
_NEXT = "SELECT min(id) FROM actions WHERE undone = 1"
_BATCH = 500


class Action(NamedTuple):
    kind: str
    author: str
    time: datetime
    box: Box
    undone: bool


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # An account with no name must still be able to save.
        return "unknown"


class ActionLog:
    def __init__(self, result_path: Path) -> None:
        self.path = result_path / "corrections.sqlite"

    def add(self, kind: str, stamps: Iterable[Stamp], author: str | None = None) -> None:
        """Store one action, whole or not at all. It is on disk when this returns."""
        # Packed first, so that a long import does not keep another window from saving.
        rows = [_pack(piece) for stamp in stamps for piece in stamp.pieces()]
        if not rows:
            return
        boxes = np.array([row[:4] for row in rows])
        box = (*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._writing() as database:
            database.execute("UPDATE actions SET undone = 2 WHERE undone = 1")
            action = database.execute(
                "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0)",
                (kind, author or user_name(), now, *box),
            ).lastrowid
            database.executemany(
                f"INSERT INTO stamps VALUES (NULL, ?{', ?' * len(rows[0])})", ((action, *row) for row in rows)
            )

    def undo(self) -> None:
        with self._writing() as database:
            database.execute(f"UPDATE actions SET undone = 1 WHERE id = ({_LAST})")

    def redo(self) -> None:
        with self._writing() as database:
            database.execute(f"UPDATE actions SET undone = 0 WHERE id = ({_NEXT})")

    def revision(self) -> int:
        """A number that stands for the actions now in force; 0 when there are none."""
        return next((last for (last,) in self._select(_LAST) if last), 0)

    def history(self, limit: int = 100) -> list[Action]:
        """The latest actions that are in force or can be redone, newest first."""
        rows = self._select(
            "SELECT kind, author, time, undone, top, left_, bottom, right_ FROM actions "
            "WHERE undone < 2 ORDER BY id DESC LIMIT ?",
            limit,
        )
        return [
            Action(kind, author, datetime.fromisoformat(time), Box(*box), bool(undone))
            for kind, author, time, undone, *box in rows
        ]

    def index(self) -> np.ndarray:
        """A row for each stamp in force, oldest first: its id, then its level-0 box."""
        rows = self._select(
            "SELECT stamps.id, stamps.top, stamps.left_, stamps.bottom, stamps.right_ "
            "FROM stamps JOIN actions ON actions.id = action WHERE undone = 0 ORDER BY stamps.id"
        )
        return np.array(rows, np.int64).reshape(-1, 5)

    def stamps(self, ids: list[int]) -> Iterator[Stamp]:
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            for top, left, step, down, across, width, packed in self._select(
                "SELECT corner_row, corner_column, step, grid_down, grid_across, width, marks "
                f"FROM stamps WHERE id IN ({', '.join('?' * len(batch))}) ORDER BY id",
                *batch,
            ):
                try:
                    marks = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, width)
                except (zlib.error, ValueError) as error:
                    raise ResultError(f"The corrections in {self.path} are damaged.") from error
                yield Stamp(top, left, step, marks, (down, across))

    def _select(self, query: str, *values: int) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._connection("read") as (database, ready):
            return database.execute(query, values).fetchall() if ready else []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connection("saved") as (database, ready):
            if not ready:
                database.executescript(_SCHEMA)
            with database:
                yield database

    @contextmanager
    def _connection(self, verb: str) -> Iterator[tuple[sqlite3.Connection, bool]]:
        """A connection of its own for each use, as any thread may call; and whether the tables exist."""
        try:
            with closing(sqlite3.connect(self.path, timeout=10, isolation_level="IMMEDIATE")) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise ResultError(f"{self.path} was written by a newer napari-hcrf. Upgrade to open it.")
                yield database, version > 0
        except sqlite3.Error as error:
            raise ResultError(f"The corrections in {self.path} cannot be {verb}: {error}.") from error


def _pack(stamp: Stamp) -> tuple:
    whole_numbers = map(int, (*stamp.box, stamp.top, stamp.left, stamp.step))
    packed = zlib.compress(stamp.marks.tobytes(), 1)
    return (*whole_numbers, *map(float, stamp.grid), stamp.marks.shape[1], packed)
