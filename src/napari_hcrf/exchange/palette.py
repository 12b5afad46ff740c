"""The colours of probability and attention, the same in the viewer and in every export.

H&E is pink, purple and white, so nothing here is. The bands run from dark teal to bright yellow and
rise steadily in lightness, which keeps their order for every kind of colour blindness and in grey print.
"""

import numpy as np

from napari_hcrf.store.run import CERTAIN
from napari_hcrf.store.stamps import Mark

BAND_EDGES = (0.5, 0.6, 0.7, 0.8, 0.9)
"""Where each band starts. Below the first is clear, and the last includes 1."""
BAND_COLOURS = ("#00707d", "#009b84", "#3cc25f", "#a5dc26", "#ffee00")
BAND_NAMES = tuple(f"{edge:.1f}–{edge + 0.1:.1f}" for edge in BAND_EDGES)
OPACITY = 0.55

ATTENTION = "#00e5ff"
"""What the model calls tumour, while nobody has reviewed it."""
TUMOUR = "#ff3d00"
"""What a person marked as tumour."""
BENIGN = "#0050ff"
"""What a person marked as benign."""
NOT_ANALYSED = "#404040"

MARK_COLOURS = {Mark.TUMOUR: TUMOUR, Mark.BENIGN: BENIGN, Mark.MODEL_TUMOUR: ATTENTION}


def bands(probability: np.ndarray) -> np.ndarray:
    """uint8 band of each stored probability: 0 is clear, and 1 to 5 index BAND_COLOURS from 1."""
    edges = [round(edge * CERTAIN) for edge in BAND_EDGES]
    return np.digitize(np.arange(CERTAIN + 1), edges).astype(np.uint8)[probability]


def near_edges(labels: np.ndarray, width: int) -> np.ndarray:
    """Pixels within `width` of another value, which is where outlines are drawn."""
    edge = np.zeros(labels.shape, bool)
    for values, found in ((labels, edge), (labels.T, edge.T)):
        for distance in range(1, width + 1):
            differs = values[distance:] != values[:-distance]
            found[distance:] |= differs
            found[:-distance] |= differs
    return edge
