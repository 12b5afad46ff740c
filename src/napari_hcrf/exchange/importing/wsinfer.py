"""WSInfer's tiles, which have a probability for each of a model's classes and count from the canvas."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np
import shapely

from napari_hcrf.exchange.importing.csv_rows import BEYOND, csv_rows
from napari_hcrf.exchange.importing.names import meaning
from napari_hcrf.exchange.importing.outline import Outline, Placement, UnusableError, number, rectangle
from napari_hcrf.review.known import Known

UNLIKELY = "Probability under 0.5"
"""The class of a tile that the model did not call."""

_PREFIX = "prob_"
_BOX = "minx", "miny", "width", "height"
_meaning = lru_cache(256)(meaning)


def parse_tiles(data: bytes, placement: Placement) -> Iterator[Outline]:
    for line, row in csv_rows(data.decode("utf-8-sig"), _BOX):
        try:
            if row[BEYOND]:
                raise UnusableError("has more values than the header has columns")
            if not (found := probabilities(row)):
                raise UnusableError(f"has no probability in a column such as {_PREFIX}tumor")
            left, top, width, height = (_pixels(row.get(name, "")) for name in _BOX)
            yield tile(rectangle((left, top), (left + width, top + height)), found, placement)
        except UnusableError as error:
            raise UnusableError(f"{error}, at line {line}") from error


def probabilities(measured: Mapping[str, object]) -> dict[str, float]:
    """Those of a tile's measurements that are probabilities, by class."""
    found = {
        name[len(_PREFIX) :]: number(str(value), "probability")
        for name, value in measured.items()
        if name.lower().startswith(_PREFIX)
    }
    if not all(0 <= value <= 1 for value in found.values()):
        raise UnusableError("has a probability that is not from 0 to 1")
    return found


def tile(area: shapely.Geometry, found: dict[str, float], placement: Placement) -> Outline:
    """A prediction of tumour if the tumour classes together reach a half, or else of the likeliest class."""
    tumours = {name: value for name, value in found.items() if _meaning(name) == Known.TUMOUR}
    if not tumours and all(map(_meaning, found)):
        raise UnusableError("has no probability of tumour")
    if sum(tumours.values()) >= 0.5:
        label = max(tumours, key=tumours.__getitem__)
    elif (tumours and len(found) - len(tumours) <= 1) or sum(found.values()) < 0.5:
        label = UNLIKELY  # Whatever the only other class is called, it is the rest.
    else:
        label = max(found, key=found.__getitem__)
    if any(placement.origin):
        area = shapely.transform(area, lambda points: points - np.array(placement.origin[::-1]))
    return Outline(area, label, predicted=True)


def _pixels(text: str) -> float:
    """WSInfer writes whole numbers, so 1,050 or 1.050 has been changed by a spreadsheet."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise UnusableError(f"has the coordinate {text!r}. Save it without thousands separators")
    return number(text)
