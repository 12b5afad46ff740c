"""The colours of probability and attention, the same in the viewer and in every export.

H&E is pink, purple and white, so nothing here is. The bands run from dark teal to bright yellow and
rise steadily in lightness, which keeps their order for every kind of colour blindness and in grey print.
"""

from itertools import pairwise

import numpy as np

from napari_hcrf.review.known import Known, table
from napari_hcrf.store.run import CERTAIN

BAND_COLOURS = ("#00707d", "#009b84", "#3cc25f", "#a5dc26", "#ffee00")
OPACITY = 0.55

COLOURS = {
    Known.TUMOUR: "#ff3d00",
    Known.BENIGN: "#0050ff",
    Known.MODEL_TUMOUR: "#00e5ff",
    Known.DYSPLASIA: "#00a000",
    Known.UNSURE: "#ffb300",
    Known.NOT_ANALYSED: "#404040",
}
"""Of all that is outlined. Glass and the model's benign are left bare."""
OUTLINED = table({known: known for known in COLOURS})


def band_edges(threshold: float) -> list[float]:
    """Where each band starts. They share what lies between the threshold and 1; below it is clear."""
    return np.linspace(threshold, 1, len(BAND_COLOURS), endpoint=False).round(3).tolist()


def band_names(threshold: float) -> list[str]:
    return [f"{start:.2f}–{end:.2f}" for start, end in pairwise([*band_edges(threshold), 1])]


def bands(probability: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """uint8 band of each stored probability: 0 is clear, and 1 to 5 index BAND_COLOURS from 1."""
    edges = [round(edge * CERTAIN) for edge in band_edges(threshold)]
    return np.digitize(np.arange(CERTAIN + 1), edges).astype(np.uint8)[probability]
