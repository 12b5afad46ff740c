"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

OnProgress = Callable[[float], object]
"""Called with the share that is done. An exception from it cancels, and leaves nothing written."""


def silent(share: float) -> None:
    """The progress of a caller who shows none."""


def part(progress: OnProgress, start: float, size: float) -> OnProgress:
    """The progress of one stage of a job."""
    return lambda share: progress(start + share * size)
