"""Export many results into one folder, a file for each slide."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.exchange.destination import new_folder, refuse_inputs
from napari_hcrf.exchange.export import write
from napari_hcrf.exchange.formats import DEFAULT_PAGE, FORMATS, Page, Style, check_suffix
from napari_hcrf.progress import OnProgress, part, silent
from napari_hcrf.review.reading import AnyResult, Reading
from napari_hcrf.store.result import Result

_MOST_PNG_PIXELS = 50_000_000


class Exported(NamedTuple):
    name: str
    """Of the file, or of the result if that could not be read."""
    words: str
    """What the user must be told of it."""
    failed: bool = False


def export_folder(
    results: Iterable[AnyResult],
    format: str,
    out: str | os.PathLike[str],
    *,
    suffix: str | None = None,
    reader: str | None = None,
    only_marks: bool = False,
    style: Style = "heat-map",
    page: Page = DEFAULT_PAGE,
    progress: OnProgress = silent,
) -> list[Exported]:
    """Write a file named after each slide into a new or empty folder. One that fails does not stop the rest.

    Without a `suffix`, masks are PNG if every slide is small, and other formats take their first.
    """
    if format not in FORMATS or FORMATS[format].gathers:
        raise SettingsError(
            f"A folder takes one of {', '.join(name for name in FORMATS if not FORMATS[name].gathers)}."
        )
    stored, told = [], []
    for result in results:
        try:
            stored.append(result if isinstance(result, Result) else Result(result))
        except HcrfError as error:
            told.append(Exported(str(result), str(error), failed=True))
    suffixes = FORMATS[format].suffixes
    are_small = all(math.prod(result.record.shape) <= _MOST_PNG_PIXELS for result in stored)
    suffix = (
        f".{suffix.lstrip('.')}" if suffix else ".png" if are_small and ".png" in suffixes else suffixes[0]
    )
    check_suffix(format, Path(f"a file{suffix}"))
    refuse_inputs(Path(out), stored)
    with new_folder(Path(out)) as folder:
        for done, (result, stem) in enumerate(zip(stored, _stems(stored), strict=True)):
            name, report = stem + suffix, part(progress, done / len(stored), 0.99 / len(stored))
            try:
                reading = Reading(result, reader=reader, only_marks=only_marks)
                count = len(reading.stored_layout()[1]) if format == "geojson" else 0
                for scene in range(1, count + 1) if count > 1 else [None]:
                    name = f"{stem}-scene-{scene}{suffix}" if scene else name
                    words = write(
                        reading, format, folder / name, style=style, page=page, scene=scene, progress=report
                    )
                    told.append(Exported(name, words))
            except SettingsError:
                raise
            except HcrfError as error:
                told.append(Exported(name, str(error), failed=True))
    progress(1)
    return told


def _stems(results: list[Result]) -> list[str]:
    """Slides that share a name are told apart by their fingerprints and their places in the list."""
    stems = [Path(result.record.name.replace("\\", "/")).stem.lstrip(".") or "slide" for result in results]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}-{result.record.fingerprint[:8]}-{place}" if counts[stem.casefold()] > 1 else stem
        for place, (stem, result) in enumerate(zip(stems, results, strict=True), 1)
    ]
