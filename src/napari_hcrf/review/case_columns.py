"""The columns about its case that a slide has in a table of results."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_hcrf.errors import HcrfError
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.review.cases import Case, Grouping
from napari_hcrf.review.reading import Reading
from napari_hcrf.review.results import ResultFinder
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import find_slides

CASE_COLUMNS = ("case", "case_slides", "case_verdict", "case_pathologist_verdict")

Verdicts = tuple[Verdict | None, Verdict | None]
"""The model's and the reader's."""


def case_columns(
    readings: Sequence[Reading], table: Path | None = None, listed: Iterable[Path] = ()
) -> tuple[list[dict[str, object]], Grouping]:
    """The columns for each of one reader's readings, and the grouping that they come from.

    Slides that lie beside these, or are `listed`, count towards their cases. Otherwise a table of one benign
    slide would clear a case whose other slide has carcinoma.
    """
    paths = [Path(each.record.path) if each.record.path else None for each in readings]
    own = [(each.summary.verdict if each.summary else None, each.opinion.verdict) for each in readings]
    known: dict[Path, list[Verdicts]] = {}
    for path, verdicts in zip(paths, own, strict=True):
        if path is not None:  # A file that was replaced leaves two results with one path.
            known.setdefault(path, []).append(verdicts)
    slides = {*known, *listed}
    for folder in {path.parent for path in known}:
        with suppress(HcrfError):
            slides.update(find_slides(folder))
    grouping = Grouping(sorted(slides), Settings().store, table)
    stores = list(dict.fromkeys([*(each.result.path.parent for each in readings), Settings().store]))
    done: dict[Case, dict[str, object]] = {}
    columns = []
    for reading, path, verdicts in zip(readings, paths, own, strict=True):
        case = grouping.case_of[path] if path else Case(reading.record.name, is_alone=True)
        if case.is_alone:
            done[case] = _columns(case, [verdicts])
        elif case not in done:
            found = (known.get(slide) or [_looked_up(slide, stores, reading.reader)] for slide in case.slides)
            done[case] = _columns(case, [each for some in found for each in some])
        columns.append(done[case])
    return columns, grouping


def _looked_up(slide: Path, stores: list[Path], reader: str) -> Verdicts:
    with suppress(HcrfError):
        for store in stores:
            status = ResultFinder(store).status(slide, reader)
            if status.result is not None:
                return status.summary.verdict if status.summary else None, status.own_verdict
    return None, None


def _columns(case: Case, verdicts: list[Verdicts]) -> dict[str, object]:
    model, reader = zip(*verdicts, strict=True)
    count = len(verdicts) + len(case.missing)
    values = case.name, count, case.verdict(model), case.verdict(reader) if any(reader) else None
    return dict(zip(CASE_COLUMNS, values, strict=True))
