"""Where exports go: whole or not at all, and never over an input or into a result."""

import glob
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_hcrf.errors import ExchangeError, ResultError
from napari_hcrf.files import replacing
from napari_hcrf.slides.formats import parts_of
from napari_hcrf.store.result import Result, results_in


def refuse_inputs(out: Path, results: Iterable[Result], slide: Path | None = None) -> None:
    """Refuse to write over or into these results, what they imported, or any slide of their stores."""
    results = list(results)
    inputs = [path for result in results for path in (result.path, *map(Path, result.record.imported))]
    if out.exists():
        for store in {result.path.absolute().parent for result in results}:
            for path in results_in(store):
                with suppress(ResultError):
                    results.append(Result(path))
    for place in filter(None, [slide, *(result.record.path for result in results)]):
        inputs += [Path(place), *parts_of(Path(place))]
    # Comparing files, not names, sees through links and through systems that ignore case.
    places = [place for place in (out, *out.resolve().parents) if place.exists()]
    for path in inputs:
        if path.exists() and any(place.samefile(path) for place in places):
            raise ExchangeError(
                f"Writing {out} would change {path.name}, which is an input. Choose another name."
            )


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    with _writing(out), replacing(out) as scratch:
        if out.is_dir():
            raise ExchangeError(f"{out} is a folder. Give the name of a file.")
        yield scratch


@contextmanager
def new_folder(out: Path, replace: bool = False) -> Iterator[Path]:
    """Yield a scratch folder that becomes `out` on success. `replace` lets go of what is there."""
    out = out.resolve()
    scratch, old = (out.parent / f".{secrets.token_hex(4)}-{out.name}" for _ in range(2))
    with _writing(out):
        if out.exists() and not replace and (out.is_file() or any(out.iterdir())):
            raise ExchangeError(f"{out} already holds something else. Choose a new or empty folder.")
        try:
            scratch.mkdir()
            yield scratch
            if out.exists():
                out.rename(old)
            scratch.rename(out)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        _clear_leftovers(out)
        yield
    except OSError as error:
        raise ExchangeError(f"Cannot write {out}: {error.strerror or error}.") from error


def _clear_leftovers(out: Path) -> None:
    """Remove what an export of this name left when it was killed outright, as it holds a slide's pixels."""
    for left in out.parent.glob(f".{'[0-9a-f]' * 8}-{glob.escape(out.name)}"):
        shutil.rmtree(left, ignore_errors=True) if left.is_dir() else left.unlink(missing_ok=True)
