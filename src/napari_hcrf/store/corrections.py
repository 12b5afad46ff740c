"""A person's changes to the attention, kept apart from every prediction.

They are a log of actions in SQLite. An action is one or more stamps: small rasters, each at its own
resolution, so that a broad stroke at low zoom is as cheap as a single pixel at full zoom.
"""

import getpass
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box

FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, author TEXT, time TEXT, undone INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS stamps (
    id INTEGER PRIMARY KEY AUTOINCREMENT, action INTEGER,
    top INTEGER, left_ INTEGER, bottom INTEGER, right_ INTEGER, step INTEGER, marks BLOB);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Mark(IntEnum):
    NONE = 0
    """Nobody has spoken. In a stamp: leave this pixel as it is."""
    TUMOUR = 1
    BENIGN = 2
    MODEL_TUMOUR = 3
    """An imported prediction: drawn as attention, but not reviewed."""
    REVERT = 4
    """In a stamp only: go back to NONE."""


class Stamp(NamedTuple):
    """uint8 marks whose corner is at a level-0 pixel, each covering `step` × `step` level-0 pixels."""

    top: int
    left: int
    step: int
    marks: np.ndarray

    @property
    def box(self) -> Box:
        return Box.of(self.marks.shape).scale(self.step).shift(self.top, self.left)


class Corrections:
    def __init__(self, result_path: Path) -> None:
        self.path = result_path / "corrections.sqlite"

    def add(self, kind: str, stamps: Iterable[Stamp], author: str | None = None) -> None:
        """Store one action, whole or not at all. It is on disk when this returns."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._transaction() as database:
            action = database.execute(
                "INSERT INTO actions (kind, author, time) VALUES (?, ?, ?)",
                (kind, author or getpass.getuser(), now),
            ).lastrowid
            database.executemany(
                "INSERT INTO stamps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                (
                    (action, *map(int, stamp.box), stamp.step, zlib.compress(stamp.marks.astype("u1").tobytes(), 1))
                    for stamp in stamps
                ),
            )

    def marks(self, box: Box, step: int = 1) -> np.ndarray:
        """The marks at the centres of `box`'s pixels, on a grid whose pixels span `step` level-0 pixels."""
        marks = np.zeros(box.shape, np.uint8)
        rows = np.arange(box.top, box.bottom) * step + step // 2
        columns = np.arange(box.left, box.right) * step + step // 2
        for stamp in self._stamps(box.scale(step)):
            down = slice(*np.searchsorted(rows, (stamp.box.top, stamp.box.bottom)))
            across = slice(*np.searchsorted(columns, (stamp.box.left, stamp.box.right)))
            seen = stamp.marks[(rows[down] - stamp.top) // stamp.step]
            seen = seen[:, (columns[across] - stamp.left) // stamp.step]
            np.copyto(marks[down, across], seen, where=seen != Mark.NONE)
        marks[marks == Mark.REVERT] = Mark.NONE
        return marks

    def boxes(self) -> list[Box]:
        """Level-0 boxes outside which nothing is marked."""
        return [Box(*row) for row in self._select("top, left_, bottom, right_")]

    def _stamps(self, box: Box) -> Iterator[Stamp]:
        overlap = "AND bottom > ? AND right_ > ? AND top < ? AND left_ < ?"
        for *edges, step, packed in self._select("top, left_, bottom, right_, step, marks", overlap, box):
            extent = Box(*edges)
            marks = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(-1, extent.shape[1] // step)
            yield Stamp(extent.top, extent.left, step, marks)

    def _select(self, columns: str, condition: str = "", values: tuple[int, ...] = ()) -> list[tuple]:
        if not self.path.exists():
            return []
        query = (
            f"SELECT {columns} FROM stamps JOIN actions ON actions.id = action "
            f"WHERE NOT undone {condition} ORDER BY stamps.id"
        )
        with self._transaction() as database:
            return database.execute(query, [int(value) for value in values]).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise ResultError(f"{self.path} was written by a newer napari-hcrf. Upgrade to open it.")
                if version == 0:
                    database.executescript(_SCHEMA)
                with database:
                    yield database
        except sqlite3.Error as error:
            raise ResultError(f"The corrections in {self.path} cannot be read or saved: {error}.") from error
