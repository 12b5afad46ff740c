"""Read the outlines in a file from another tool, whichever its format and even if it is compressed."""

import gzip
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import shapely

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing.geojson import parse_json
from napari_hcrf.exchange.importing.names import meaning
from napari_hcrf.exchange.importing.outline import Outline, Placement, UnusableError
from napari_hcrf.exchange.importing.wsinfer import parse_tiles
from napari_hcrf.exchange.importing.xml_outlines import parse_xml
from napari_hcrf.exchange.qupath_frame import QuPathFrame
from napari_hcrf.geometry import Shape
from napari_hcrf.review.known import Known

_PARSERS = {
    **dict.fromkeys((".geojson", ".json"), parse_json),
    **dict.fromkeys((".xml", ".annotations", ".ndpa", ".svg"), parse_xml),
    ".csv": parse_tiles,
}
OUTLINE_SUFFIXES = (*_PARSERS, ".gz", ".zip")

MAX_BYTES = 200_000_000
MAX_TOKENS = 12_000_000
"""Brackets, commas and attributes, each of which becomes an object in memory: about 3 million points."""


def read_outlines(path: str | os.PathLike[str], placement: Placement) -> list[Outline]:
    """Every outline in a file, in level-0 pixels."""
    path = Path(path)
    try:
        suffix, data = contents(path)
        if not data.strip():
            raise UnusableError("is empty")
        counted = b",;\t|\r\n" if suffix == ".csv" else b"[{<,="
        if len(data) > MAX_BYTES or len(data) - len(data.translate(None, counted)) > MAX_TOKENS:
            raise UnusableError("is too large: the limits are 200 MB and about 3 million points")
        parse = _PARSERS.get(suffix, parse_json)
        with np.errstate(all="ignore"):
            outlines = [
                item._replace(predicted=True) if meaning(item.label) == Known.MODEL_TUMOUR else item
                for item in parse(data, placement)
            ]
    except (EOFError, NotImplementedError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise ExchangeError(f"{path.name} is damaged, or is not compressed as its name says.") from error
    except OSError as error:
        raise ExchangeError(f"{path} cannot be read: {error.strerror}.") from error
    except UnusableError as error:
        raise ExchangeError(f"{path.name} {error}.") from error
    except UnicodeError as error:
        raise ExchangeError(f"{path.name} is not Unicode text. Save it as UTF-8.") from error
    # The parsers take the layout on trust, so a stranger's file can fail in any of these ways.
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        shapely.errors.GEOSException,
    ) as error:
        raise ExchangeError(f"{path.name} is damaged, or is not laid out as outlines are.") from error
    if parse is not parse_json:
        return outlines
    frame = QuPathFrame.of(placement.shape, placement.orientation, placement.scenes, placement.scene)
    return [item._replace(geometry=frame.to_slide(item.geometry)) for item in outlines]


def contents(path: Path) -> tuple[str, bytes]:
    """The suffix that tells the format, and the bytes up to just past the limit."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            return Path(path.stem).suffix.lower() if suffix == ".gz" else suffix, file.read(MAX_BYTES + 1)
    with zipfile.ZipFile(path) as archive:
        members = [
            (name.suffix.lower(), member)
            for member in archive.infolist()
            if (name := Path(member.filename)).suffix.lower() in _PARSERS and not name.name.startswith(".")
        ]
        if len(members) != 1:
            raise UnusableError(f"holds {len(members)} files of outlines. Unpack it, and import one")
        ((suffix, member),) = members
        # The other methods unpack without limit.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnusableError("has a password or an unusual compression. Unpack it first")
        with archive.open(member) as packed:
            return suffix, packed.read(MAX_BYTES + 1)


def refuse_off_slide(outlines: list[Outline], shape: Shape, name: str) -> None:
    """An outline may overhang the edge. One that misses the slide, or dwarfs it, was drawn on another."""
    rows, columns = shape
    geometries = [outline.geometry for outline in outlines]
    near = shapely.box(-columns / 2, -rows / 2, columns * 1.5, rows * 1.5)
    placed = shapely.intersects(shapely.box(0, 0, columns, rows), geometries) & shapely.covers(
        near, geometries
    )
    if not placed.all():
        raise ExchangeError(
            f"{(~placed).sum()} of {len(placed)} outlines in {name} lie off this slide, which is "
            f"{columns} × {rows} px. They may be for another slide or magnification. Nothing was imported."
        )
