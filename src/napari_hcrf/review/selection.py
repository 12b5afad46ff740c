"""What the paths given to `hcrf review` stand for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from napari_hcrf.errors import SlideError
from napari_hcrf.review.results import ResultFinder
from napari_hcrf.slides.folders import FolderContents, folder_contents
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import sample_slide
from napari_hcrf.store.result import SUFFIX, Result


class Origin(NamedTuple):
    """What was asked for, and what its folders held."""

    paths: tuple[Path, ...] = ()
    recursive: bool = False
    folders: tuple[FolderContents, ...] = ()

    def skipped_note(self, most: int | None = None) -> str:
        """Names what was skipped, up to `most` of each kind in each folder."""
        return " ".join(filter(None, (folder.skipped_note(most) for folder in self.folders)))

    def skipped_in_brief(self) -> str:
        counts = {
            "subfolder": sum(len(folder.skipped_folders) for folder in self.folders),
            "other file": sum(len(folder.skipped_files) for folder in self.folders),
        }
        parts = [f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
        return f"Skipped {' and '.join(parts)}." if parts else ""


class Selection(NamedTuple):
    slides: list[Path]
    """Empty for the synthetic sample."""
    result_finder: ResultFinder
    is_list: bool
    origin: Origin


def select(paths: Sequence[Path], store: Path, recursive: bool = False) -> Selection:
    """The slides that some files, folders and results stand for. Raises SlideError for one that is gone."""
    result_finder, slides, results, has_folder = ResultFinder(store), [], [], False
    folders: list[FolderContents] = []
    for path in paths:
        if not path.exists():
            raise SlideError(f"{path} does not exist.")
        if path.suffix == SUFFIX or (path / "result.json").is_file():
            results.append(Result(path))
            continue
        inside = []
        if path.is_dir():
            folders.append(folder_contents(path, recursive))
            inside = folders[-1].slides
        stored = [Result(record.parent) for record in sorted(path.glob(f"*{SUFFIX}/result.json"))]
        has_folder |= path.is_dir() and inside != [path]
        slides += inside if path.is_dir() else [path]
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
    slides = list(dict.fromkeys(map(_whole, slides)))
    origin = Origin(tuple(map(_whole, paths)), recursive, tuple(folders))
    if paths and not slides and not results:
        advice = " Take in subfolders with --recursive." * any(each.skipped_folders for each in folders)
        raise SlideError(f"There are no slides in {paths[0]}. {origin.skipped_note(10)}{advice}".strip())
    return Selection(slides, result_finder, has_folder or len(slides) > 1, origin)


def _whole(path: Path) -> Path:
    """The path as an open slide gives it: from the root, with no `..`, and with links left as they are."""
    return Path(os.path.abspath(path))  # noqa: PTH100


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
