"""What is known at a pixel, and who says so. Layers, marking, measures, exports and training all ask here."""

from collections.abc import Collection, Mapping
from enum import IntEnum

import numpy as np

from napari_hcrf.review.predictions import UNFIT
from napari_hcrf.store.run import GLASS, TISSUE, Maps
from napari_hcrf.store.stamps import Mark


class Known(IntEnum):
    """A stored mark keeps its number here, so there is one numbering."""

    GLASS = 0
    TUMOUR = Mark.TUMOUR
    BENIGN = Mark.BENIGN
    MODEL_TUMOUR = Mark.MODEL_TUMOUR
    DYSPLASIA = Mark.DYSPLASIA
    UNSURE = Mark.UNSURE
    MODEL_BENIGN = 10
    NOT_ANALYSED = 11


CLASSES = Known.TUMOUR, Known.BENIGN, Known.DYSPLASIA, Known.UNSURE
"""What a reader can say. Dysplasia and unsure count as neither tumour nor benign."""
TUMOUR = Known.TUMOUR, Known.MODEL_TUMOUR
"""What counts as tumour in a mask or a measure."""

KNOWN_WORDS = {
    Known.GLASS: "Glass",
    Known.TUMOUR: "Tumour (reader)",
    Known.BENIGN: "Benign (reader)",
    Known.MODEL_TUMOUR: "Tumour (model, unreviewed)",
    Known.DYSPLASIA: "Dysplasia (reader)",
    Known.UNSURE: "Unsure (reader)",
    Known.MODEL_BENIGN: "Nothing found (model, unreviewed)",
    Known.NOT_ANALYSED: "Not analysed",
}

UNKNOWN = 128
"""The grey of what nothing is known about, in masks, probabilities and data sets alike."""
CLASS_GREYS = {Known.TUMOUR: 255, Known.BENIGN: 0, Known.DYSPLASIA: 96, Known.UNSURE: 64}
"""In the same pictures. Cutting one at half takes neither of the last two for tumour."""


def table(values: Mapping[Known, int], rest: int = 0) -> np.ndarray:
    """A uint8 array that, indexed by what is known, gives these values."""
    made = np.full(256, rest, np.uint8)
    made[list(values)] = list(values.values())
    return made


def model_calls(maps: Maps, threshold: float) -> np.ndarray:
    """What is known before any reader has spoken, from the maps that `Predictions` gives."""
    calls = np.full(maps.content.shape, Known.NOT_ANALYSED, np.uint8)
    calls[maps.content == GLASS] = Known.GLASS
    calls[maps.content == TISSUE] = Known.MODEL_BENIGN
    calls[maps.attention(threshold)] = Known.MODEL_TUMOUR
    return calls


def with_marks(calls: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """A reader's mark stands wherever it was drawn, on glass too."""
    return np.where(marks != Mark.NONE.value, marks, calls)


def is_any(known: np.ndarray, wanted: Collection[Known]) -> np.ndarray:
    return np.logical_or.reduce([known == each.value for each in wanted])


def is_tissue(maps: Maps) -> np.ndarray:
    """The pixels that count towards an area."""
    return (maps.content == TISSUE) | (maps.content == UNFIT)
