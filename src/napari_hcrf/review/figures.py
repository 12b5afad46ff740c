"""The measures of a slide, and the words for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_hcrf.geometry import Pair
from napari_hcrf.review.blocks import Lattice
from napari_hcrf.review.foci import Focus
from napari_hcrf.review.fragments import Fragment

FIGURE_NAMES = "fragments", "fragments_involved", "foci", "largest_focus_mm", "tumour_percent"


def length_in_words(length_mm: float) -> str:
    return f"{length_mm:.{1 if length_mm >= 0.95 else 2}f} mm"


@dataclass(frozen=True)
class Figures:
    """What a report states. Areas count tissue only."""

    fragments: int
    fragments_involved: int
    foci: int
    largest_focus_mm: float
    tumour_area_mm2: float
    tissue_area_mm2: float

    @property
    def tumour_percent(self) -> float:
        return 100 * self.tumour_area_mm2 / (self.tissue_area_mm2 or 1)

    def rounded(self) -> dict[str, Any]:
        """The counts, the length and the share, as the JSON and the tables give them."""
        length, percent = round(self.largest_focus_mm, 2), float(f"{self.tumour_percent:.3g}")
        return dict(
            zip(
                FIGURE_NAMES,
                (self.fragments, self.fragments_involved, self.foci, length, percent),
                strict=True,
            )
        )

    def in_words(self) -> str:
        count = f"{self.fragments_involved} of {self.fragments} fragment{'s' * (self.fragments != 1)}"
        if not self.foci:
            return count
        length, percent = length_in_words(self.largest_focus_mm), self.tumour_percent
        share = "under 0.1" if percent < 0.1 else f"{percent:.{int(percent < 0.95)}f}"
        return f"{count}, largest focus {length}, {share}% of the tissue"


@dataclass(frozen=True)
class Measures:
    threshold: float
    foci: list[Focus]
    """Of the attention at that threshold, the most probability first, and the small ones last."""
    fragments: list[Fragment]
    """With the reader's tumour areas."""
    model: Figures
    """At the model's own threshold, without anybody's marks."""
    reader: Figures
    """With the reader's threshold and marks, and without the fragments that they excluded."""
    is_readers: bool
    """Whether the reader has any of those three."""
    dysplasia_area_mm2: float
    unsure_area_mm2: float
    reviewed_area_mm2: float
    """Tissue that has the reader's mark."""
    unreviewed_tumour_area_mm2: float
    fragment_numbers: np.ndarray
    lattice: Lattice

    def fragment_at(self, point: Pair) -> Fragment | None:
        block = self.lattice.block_at(point)
        number = self.fragment_numbers[block] if block else 0
        return self.fragments[number - 1] if number else None
