"""The log of one reader's actions on a slide. Nothing in it is deleted: undo only flags an action."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.store.database import Database, now
from napari_hcrf.store.opinion import add_opinion
from napari_hcrf.store.readers import reader_key, reader_name
from napari_hcrf.store.stamps import STAMP_COLUMNS, Stamp

_LAST = "SELECT max(id) FROM actions WHERE undone = 0 AND reader = ?"
_NEXT = "SELECT min(id) FROM actions WHERE undone = 1 AND reader = ?"
_BATCH = 500


class Action(NamedTuple):
    kind: str
    author: str
    time: datetime
    box: Box
    undone: bool
    detail: str
    """How it was made, such as the name of an imported file."""


class ActionLog:
    def __init__(self, result_path: Path, reader: str | None = None) -> None:
        self.reader = reader_name(reader)
        self._key, self._database = reader_key(self.reader), Database(result_path)
        self.path = self._database.path

    def add(
        self, kind: str, stamps: Iterable[Stamp], detail: str = "", verdict: Verdict | None = None
    ) -> bool:
        """Store one action, whole or not at all, and tell whether there was anything to store.

        A verdict that comes with it is undone with it.
        """
        # Packed first, so that a long import does not keep another window from saving.
        rows = [(*map(int, piece.box), *piece.pack()) for stamp in stamps for piece in stamp.pieces()]
        if not rows and verdict is None:
            return False
        box = Box.union(Box(*row[:4]) for row in rows) if rows else Box(0, 0, 0, 0)
        detail = detail.encode(errors="replace").decode()  # a file's name need not be UTF-8
        with self._database.writing() as database:
            database.execute("UPDATE actions SET undone = 2 WHERE undone = 1 AND reader = ?", (self._key,))
            action = database.execute(
                "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)",
                (kind, self.reader, now(), *box, self._key, detail),
            ).lastrowid
            database.executemany(
                f"INSERT INTO stamps VALUES (NULL, ?{', ?' * 11})", ((action, *row) for row in rows)
            )
            if verdict is not None:
                add_opinion(database, self.reader, {"verdict": verdict}, action)
        return True

    def undo(self) -> None:
        with self._database.writing() as database:
            database.execute(f"UPDATE actions SET undone = 1 WHERE id = ({_LAST})", (self._key,))

    def redo(self) -> None:
        with self._database.writing() as database:
            database.execute(f"UPDATE actions SET undone = 0 WHERE id = ({_NEXT})", (self._key,))

    def withdraw(self, kind: str, detail: str | None = None) -> Action | None:
        """Take back the latest action of a kind, and keep all that was done since. None if there is none."""
        found = self._actions("undone = 0 AND kind = ? AND detail = coalesce(?, detail)", kind, detail, 1)
        if not found:
            return None
        ((number, action),) = found.items()
        with self._database.writing() as database:
            # Only the last action can be redone.
            query = f"UPDATE actions SET undone = 2 - (id IS ({_LAST})) WHERE id = ? AND undone = 0"
            database.execute(query, (self._key, number))
        return action

    def revision(self) -> int:
        """A number that stands for the actions now in force; 0 when there are none."""
        query = "SELECT (max(id) << 32) + count(*) FROM actions WHERE undone = 0 AND reader = ?"
        return next((number for (number,) in self._database.select(query, self._key) if number), 0)

    def history(self, limit: int = 100) -> list[Action]:
        """The latest actions that are in force or can be redone, newest first."""
        return list(self._actions("undone < 2", limit).values())

    def stamp_index(self, without: Collection[str] = ()) -> np.ndarray:
        """A row for each stamp in force, oldest first: its id, then its level-0 box."""
        rows = self._database.select(
            "SELECT stamps.id, stamps.top, stamps.left_, stamps.bottom, stamps.right_ "
            "FROM stamps JOIN actions ON actions.id = action WHERE undone = 0 AND reader = ? "
            f"AND kind NOT IN ({', '.join('?' * len(without))}) ORDER BY stamps.id",
            self._key,
            *without,
        )
        return np.array(rows, np.int64).reshape(-1, 5)

    def stamps(self, ids: list[int]) -> Iterator[Stamp]:
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            query = (
                f"SELECT {STAMP_COLUMNS} FROM stamps WHERE id IN ({', '.join('?' * len(batch))}) ORDER BY id"
            )
            yield from (Stamp.unpack(*row) for row in self._database.select(query, *batch))

    def _actions(self, condition: str, *values: object) -> dict[int, Action]:
        """Newest first, by id. The last value is how many at most."""
        rows = self._database.select(
            "SELECT id, kind, author, time, undone, detail, top, left_, bottom, right_ FROM actions "
            f"WHERE reader = ? AND {condition} ORDER BY id DESC LIMIT ?",
            self._key,
            *values,
        )
        return {
            number: Action(kind, author, datetime.fromisoformat(time), Box(*box), bool(undone), detail)
            for number, kind, author, time, undone, detail, *box in rows
        }


def readers_of(result_path: Path) -> list[str]:
    """Everybody who has marks or an opinion in a result, by name."""
    rows = Database(result_path).select(
        "SELECT reader, author FROM actions WHERE undone = 0 "
        "UNION ALL SELECT reader, author FROM opinions WHERE action IS NULL"
    )
    return sorted(dict(reversed(rows)).values(), key=reader_key)
