"""Tell which files in a folder make up which DICOM slide."""

import warnings
from collections import defaultdict
from pathlib import Path

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.formats import kind_of, listing
from napari_hcrf.slides.limits import NotOnePictureError

WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def slides_in(folder: Path) -> dict[str, list[Path]]:
    """The files that hold each series' pyramid. Labels, overviews and other kinds of DICOM are left out."""
    slides = defaultdict(list)
    for path in dicom_files(folder):
        series, is_level = describe(path)
        if series and is_level:
            slides[series].append(path)
    return slides


def dicom_files(folder: Path) -> list[Path]:
    return [path for path in listing(folder) if path.is_file() and kind_of(path) == "dicom"]


def files_of(path: Path) -> tuple[list[Path], bool]:
    """The pyramid of the slide that a file or folder belongs to, and whether it is the folder's only one."""
    slides = slides_in(path if path.is_dir() else path.parent)
    if path.is_dir():
        if len(slides) != 1:
            problem = f"{len(slides)} DICOM slides; open a file of one" if slides else "no whole-slide image"
            raise NotOnePictureError(f"it holds {problem}")
        return next(iter(slides.values())), True
    series, _ = describe(path)
    if series is None:
        raise NotOnePictureError("it is DICOM but damaged, or not a whole-slide image")
    if series not in slides:
        raise SlideError("the other files of its DICOM slide are not beside it")
    return slides[series], len(slides) == 1


def describe(path: Path) -> tuple[str | None, bool]:
    """A whole-slide file's series, and whether the file is a level of its pyramid."""
    from pydicom.filereader import read_partial

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            # Stopping after the series spares parsing the position of every tile.
            header = read_partial(file, stop_when=lambda tag, *_: tag > 0x0020000E)
            if header.SOPClassUID == WHOLE_SLIDE_CLASS:
                return str(header.SeriesInstanceUID), "VOLUME" in header.ImageType
    except Exception:  # a damaged header fails in many ways
        pass
    return None, False
