"""What is known of each pixel of an image."""

from enum import IntEnum

import numpy as np
from PIL import Image

from napari_hcrf.geometry import Box, Pair
from napari_hcrf.slides.slide import Slide
from napari_hcrf_training.data.item import Item


class Label(IntEnum):
    BENIGN = 0
    TUMOUR = 1
    UNMARKED = 2
    """Outside the outlines of an abnormal image. Outlines are often partial, so it may be either."""
    UNKNOWN = 3
    GLASS = 4


class Truth:
    def __init__(self, item: Item, slide: Slide) -> None:
        self.has_mask = item.mask is not None
        self._item = item
        if item.mask:
            self._mask = np.array(Image.open(item.mask).convert("L"))

    def labels(self, box: Box, step: Pair) -> np.ndarray:
        if not self.has_mask:
            return np.full(
                box.shape, Label.UNKNOWN if self._item.label == "abnormal" else Label.BENIGN, np.uint8
            )
        rows = ((np.arange(box.top, box.bottom) + 0.5) * step[0]).astype(int)
        columns = ((np.arange(box.left, box.right) + 0.5) * step[1]).astype(int)
        mask = self._mask.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        return np.where(mask > 127, Label.TUMOUR, Label.UNMARKED).astype(np.uint8)

    def close(self) -> None:
        pass
