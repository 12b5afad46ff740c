"""What the paths given to `hcrf review` stand for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from napari_hcrf.errors import SlideError
from napari_hcrf.review.results import ResultFinder
from napari_hcrf.slides.opening import find_slides, open_slide
from napari_hcrf.slides.synthetic import sample_slide
from napari_hcrf.store.result import SUFFIX, Result


class Selection(NamedTuple):
    slides: list[Path]
    """Empty for the synthetic sample."""
    result_finder: ResultFinder
    is_list: bool


def select(paths: Sequence[Path], store: Path) -> Selection:
    result_finder, slides, results, has_folder = ResultFinder(store), [], [], False
    for path in paths:
        if not path.exists():
            raise SlideError(f"{path} does not exist.")
        if path.suffix == SUFFIX or (path / "result.json").is_file():
            results.append(Result(path))
            continue
        inside = find_slides(path) if path.is_dir() else []
        stored = [Result(record.parent) for record in sorted(path.glob(f"*{SUFFIX}/result.json"))]
        has_folder |= bool(inside or stored) and inside != [path]
        slides += inside or ([] if stored else [path])
        results += stored
    for result in results:
        result_finder.adopt(result)
    given = bool(slides)
    for result in results:
        try:
            slides += _slide_of(result)
        except SlideError:
            if not given:  # Otherwise it is found by its fingerprint, if it is one of those.
                raise
    slides = list(dict.fromkeys(slide.absolute() for slide in slides))
    return Selection(slides, result_finder, has_folder or len(slides) > 1)


def _slide_of(result: Result) -> list[Path]:
    record = result.record
    if record.path is None:
        if record.fingerprint == sample_slide().fingerprint:
            return []
        raise SlideError(f"{result.path} was made from an image in memory, so there is no slide to open.")
    if Path(record.path).exists():
        with open_slide(record.path) as slide:
            if slide.fingerprint == record.fingerprint:
                return [Path(record.path)]
    raise SlideError(f"The slide is no longer at {record.path}. Give its new path after the result's.")
