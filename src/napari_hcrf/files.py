"""Write a file so that it appears whole or not at all."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

Outcome = TypeVar("Outcome")

PAUSES_S = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5) if os.name == "nt" else ()


def patiently(use: Callable[[], Outcome]) -> Outcome:
    """Windows denies a file to others for the moment that one process reads or replaces it."""
    for seconds in PAUSES_S:
        with suppress(PermissionError):
            return use()
        time.sleep(seconds)
    return use()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffixes, that takes the place of `path` on success."""
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        patiently(lambda: scratch.replace(path))
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")  # it may quote a path that is not UTF-8
