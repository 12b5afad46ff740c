"""Read the outlines in a file from QuPath, ASAP, ImageScope or NDP.view, or in an SVG."""

import os
from pathlib import Path

import numpy as np
import shapely

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing.geojson import parse_geojson
from napari_hcrf.exchange.importing.outline import PREDICTED_CLASS, Outline, Placement, UnusableError
from napari_hcrf.exchange.importing.xml_outlines import parse_xml
from napari_hcrf.geometry import Shape

JSON_SUFFIXES = (".geojson", ".json")
OUTLINE_SUFFIXES = (*JSON_SUFFIXES, ".xml", ".ndpa", ".svg")

MAX_BYTES = 200_000_000
MAX_TOKENS = 12_000_000
"""Brackets, commas and attributes, each of which becomes an object in memory: about 3 million points."""


def read_outlines(path: str | os.PathLike[str], placement: Placement) -> list[Outline]:
    """Every outline in a file, in level-0 pixels."""
    path = Path(path)
    try:
        with path.open("rb") as file, np.errstate(all="ignore"):
            data = file.read(MAX_BYTES + 1)
            if not data.strip():
                raise UnusableError("is empty")
            if len(data) > MAX_BYTES or len(data) - len(data.translate(None, b"[{<,=")) > MAX_TOKENS:
                raise UnusableError("is too large: the limits are 200 MB and about 3 million points")
            parsed = (
                parse_geojson(data) if path.suffix.lower() in JSON_SUFFIXES else parse_xml(data, placement)
            )
            return [
                item._replace(predicted=True) if item.label == PREDICTED_CLASS else item for item in parsed
            ]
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
