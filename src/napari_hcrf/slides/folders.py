"""List the slides in a folder, and what else in it is passed over."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.backends import dicom
from napari_hcrf.slides.formats import SUFFIXES, UNREAD_FORMATS, kind_of, parts_of

# What operating systems and DICOM media leave in folders.
_LITTER = {"thumbs.db", "desktop.ini", "dicomdir", "__macosx", "lost+found", "$recycle.bin"}
# What viewers keep beside a slide, under its name.
_SIDECARS = (".xml", ".ndpa", ".geojson", ".json", ".annotations", ".qpdata", ".bfmemo")
_RESULT_SUFFIX = ".hcrf"


@dataclass
class FolderContents:
    folder: Path
    slides: list[Path] = field(default_factory=list)
    """Each once, by name. Those in a format that cannot be read are here too, to be reported when opened."""
    skipped_files: list[Path] = field(default_factory=list)
    skipped_folders: list[Path] = field(default_factory=list)

    def skipped_note(self, most: int | None = None) -> str | None:
        """A sentence that names what was skipped, up to `most` of each kind; None if nothing was."""
        clauses = []
        for paths, kind in ((self.skipped_folders, "subfolder"), (self.skipped_files, "other file")):
            names = [path.relative_to(self.folder).as_posix() for path in paths[:most]]
            if len(names) < len(paths):
                names.append(f"and {len(paths) - len(names):,} more")
            if paths:
                clauses.append(f"{len(paths):,} {kind}{'s' * (len(paths) > 1)} ({', '.join(names)})")
        sentence = f"Skipped in {self.folder}: {' and '.join(clauses)}."
        return sentence.encode(errors="replace").decode() if clauses else None


def folder_contents(folder: str | os.PathLike[str], recursive: bool = False) -> FolderContents:
    """The slides in a folder and, if asked, in all below it. A folder that is itself a slide gives itself."""
    found = FolderContents(Path(folder))
    try:
        _add(found, found.folder, recursive, {found.folder.resolve()})
    except OSError as error:
        raise SlideError(f"{folder} cannot be opened: {error.strerror or error}.") from error
    for paths in (found.slides, found.skipped_files, found.skipped_folders):
        paths.sort()
    return found


def _add(found: FolderContents, folder: Path, recursive: bool, visited: set[Path]) -> None:
    if kind_of(folder) == "zarr":
        found.slides += _zarr_slides(folder)
        return
    entries = [path for path in folder.iterdir() if not _is_litter(path)]
    parts = {part for path in entries for part in parts_of(path)}
    series, slides, others, subfolders = dicom.slides_in(folder), [], [], []
    for path in sorted(set(entries) - parts):
        kind = kind_of(path)
        if path.name.startswith("."):
            others.append(path)
        elif kind == "folder":
            subfolders.append(path)
        elif kind == "zarr":
            slides += _zarr_slides(path)
        elif kind != "dicom" or dicom.describe(path)[0] not in series:
            (slides if _is_named_as_slide(path) else others).append(path)
    names = {name for slide in slides for name in (slide.name, slide.stem)}
    found.skipped_files += [
        path for path in others if not (path.stem in names and path.suffix.lower() in _SIDECARS)
    ]
    before = len(found.slides)
    for path in subfolders:
        _add_subfolder(found, path, recursive, visited)
    is_one_slide = len(series) == 1 and not slides and len(found.slides) == before
    found.slides += [folder] if is_one_slide else slides + [files[0] for files in series.values()]


def _add_subfolder(found: FolderContents, folder: Path, recursive: bool, visited: set[Path]) -> None:
    """A folder of DICOM stands for its slides, whether or not subfolders were asked for."""
    if folder.resolve() in visited:  # a link back up, or a second way to the same place
        return
    try:
        if recursive or dicom.slides_in(folder):
            visited.add(folder.resolve())
            _add(found, folder, recursive, visited)
            return
    except OSError:
        if recursive:
            found.slides.append(folder)  # opening it reports the cause
            return
    found.skipped_folders.append(folder)


def _zarr_slides(folder: Path) -> list[Path]:
    from napari_hcrf.slides.backends.ome_zarr import scene_folders

    scenes = scene_folders(folder)
    return scenes if len(scenes) > 1 else [folder]


def _is_named_as_slide(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, *UNREAD_FORMATS)


def _is_litter(path: Path) -> bool:
    """Whether nobody would miss it. A hidden slide would be missed, unlike the `._` twin of one."""
    if path.name.startswith("."):
        return path.name.startswith("._") or not _is_named_as_slide(path)
    return path.name.lower() in _LITTER or (path.suffix == _RESULT_SUFFIX and path.is_dir())
