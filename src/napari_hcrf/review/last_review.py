"""The slides and the model that were last open, which `hcrf review` alone offers."""

from contextlib import suppress
from pathlib import Path

from napari_hcrf.errors import ResultError
from napari_hcrf.settings import home
from napari_hcrf.store import records


class LastReview(records.Record):
    """last-review.json in the user's data folder."""

    paths: tuple[str, ...]
    """The folders, slides or results that were opened."""
    recursive: bool = False
    slide: str | None = None
    model: str


def last_review() -> LastReview | None:
    """What was last open, without the paths that are gone. None on first use, or if nothing is left."""
    try:
        last = records.load(LastReview, _path())
    except ResultError:
        return None
    paths = []
    for path in last.paths:
        with suppress(OSError):
            paths += [path] if Path(path).exists() else []
    return last.model_copy(update={"paths": tuple(paths)}) if paths else None


def keep_last_review(last: LastReview) -> None:
    """Save it if that can be done. It holds no work, so a failure is not worth a message."""
    with suppress(ResultError, OSError):
        home().mkdir(parents=True, exist_ok=True)
        records.save(last, _path())


def _path() -> Path:
    return home() / "last-review.json"
