"""Tell which files in a folder make up which DICOM slide, and what they say that OpenSlide does not use."""

import io
import warnings
from collections import defaultdict
from pathlib import Path
from typing import BinaryIO, NamedTuple

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Pair, Shape
from napari_hcrf.slides.formats import kind_of, listing
from napari_hcrf.slides.limits import NotOnePictureError

WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
JPEG_BASELINE = "1.2.840.10008.1.2.4.50"
SHARED_GROUPS, PIXEL_DATA = 0x52009229, 0x7FE00010


class StoredLevel(NamedTuple):
    shape: Shape
    tile: Shape
    spacing_mm: Pair | None
    optical_paths: int
    mislabelled_rgb: bool
    """Whether its tiles hold luma and chroma though it says RGB, as some converters write."""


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


def stored_level(path: Path) -> StoredLevel:
    from pydicom.filereader import read_partial

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = read_partial(file, stop_when=lambda tag, *_: tag > SHARED_GROUPS)
        try:
            down, across = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
            spacing = float(down), float(across)
        except (AttributeError, IndexError, TypeError, ValueError):
            spacing = None
        says_rgb = header.PhotometricInterpretation == "RGB"
        return StoredLevel(
            (header.TotalPixelMatrixRows, header.TotalPixelMatrixColumns),
            (header.Rows, header.Columns),
            spacing,
            header.get("NumberOfOpticalPaths") or 1,
            says_rgb and header.file_meta.TransferSyntaxUID == JPEG_BASELINE and _holds_luma(file),
        )


def _holds_luma(file: BinaryIO) -> bool:
    """Whether the first tile's own JPEG header says that it is YCbCr."""
    from PIL.JpegImagePlugin import JpegImageFile, get_sampling
    from pydicom.encaps import generate_fragments, parse_basic_offsets
    from pydicom.filereader import read_partial

    file.seek(0)
    read_partial(file, stop_when=lambda tag, *_: tag == PIXEL_DATA)
    file.seek(12, io.SEEK_CUR)  # the element's tag, type and length
    parse_basic_offsets(file)
    try:
        tile = JpegImageFile(io.BytesIO(next(generate_fragments(file), b"")))
    except (SyntaxError, OSError):  # the damage is reported when the tile is read
        return False
    if "adobe_transform" in tile.info:
        return tile.info["adobe_transform"] == 1
    return "jfif" in tile.info or get_sampling(tile) > 0
