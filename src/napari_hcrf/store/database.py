"""The SQLite file that holds every reader's work on one slide.

Its transactions keep that work whole through a crash, and when two windows write at once.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from napari_hcrf.errors import ResultError
from napari_hcrf.store import migration

FORMAT_VERSION = 2


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Database:
    """Reading changes nothing on disk: an older format is migrated in memory until the first write.

    Any thread may call.
    """

    def __init__(self, result_path: Path) -> None:
        self.path = result_path / "corrections.sqlite"
        self._old_opinion = result_path / migration.OLD_OPINION
        self._lock = threading.Lock()
        self._copy: tuple[list, sqlite3.Connection] | None = None

    def __del__(self) -> None:
        if self._copy is not None:
            self._copy[1].close()

    def select(self, query: str, *values: Any) -> list[tuple]:
        with self._worded("read"):
            if not self.path.exists():
                return self._select_migrated(None, query, values) if self._old_opinion.exists() else []
            with self._connect() as connection:
                if self._version(connection) == FORMAT_VERSION:
                    return connection.execute(query, values).fetchall()
                return self._select_migrated(connection, query, values)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, of which any migration is a part."""
        with self._worded("saved"), self._connect() as connection:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if is_old := self._version(connection) < FORMAT_VERSION:
                    migration.migrate(connection, self.path.parent)
                yield connection
            if is_old:
                with suppress(OSError):  # It is never read again.
                    self._old_opinion.unlink()

    def upgrade(self) -> None:
        """Migrate now, if version 1's opinion is still there."""
        if self._old_opinion.exists():
            with self.writing():
                pass

    def _select_migrated(self, old: sqlite3.Connection | None, query: str, values: tuple) -> list[tuple]:
        edition = [_edition(path) for path in (self.path, self._old_opinion)]
        with self._lock:
            if self._copy is None or self._copy[0] != edition:
                copy = sqlite3.connect(":memory:", check_same_thread=False)
                if old is not None:
                    old.backup(copy)
                if self._version(copy) < FORMAT_VERSION:  # Another process may just have migrated it.
                    migration.migrate(copy, self.path.parent)
                if self._copy is not None:
                    self._copy[1].close()
                self._copy = edition, copy
            return self._copy[1].execute(query, values).fetchall()

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=10))

    def _version(self, connection: sqlite3.Connection) -> int:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise ResultError(f"{self.path} was written by a newer napari-hcrf. Upgrade to open it.")
        return version

    @contextmanager
    def _worded(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise ResultError(f"The corrections in {self.path} cannot be {verb}: {error}.") from error


def _edition(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size
