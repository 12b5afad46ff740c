"""How long jobs report to whoever started them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

Bars = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]
"""Takes a stage's title, and gives a function of (done, total) for as long as the stage runs."""

Thing = TypeVar("Thing")


@contextmanager
def no_bars(title: str) -> Iterator[Callable[[int, int], None]]:
    yield lambda done, total: None


def tracked(things: Sequence[Thing], bars: Bars, title: str) -> Iterator[Thing]:
    with bars(title) as show:
        for done, thing in enumerate(things):
            show(done, len(things))
            yield thing
