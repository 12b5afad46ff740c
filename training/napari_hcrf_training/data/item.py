"""One image of a data set, and what training makes of it."""

from dataclasses import dataclass
from typing import Literal

from napari_hcrf.exchange.datasets.entry import FIELD_LIMIT_MM2, Entry

Kind = Literal["marked", "signet", "reviewed", "abnormal-field", "abnormal-slide", "normal", "other"]

NO_SIGNET = "no-signet-cells"
"""The label of an image that has no signet ring cells, though it may hold other carcinoma."""


@dataclass(frozen=True)
class Item(Entry):
    marks_signet: bool = False
    """Whether the mask marks signet ring cells, rather than carcinoma of any kind."""
    area_mm2: float = 0.0
    coarsest_mpp: float = 0.0
    """Measured on opening, like the area."""

    @property
    def is_slide(self) -> bool:
        return self.area_mm2 > FIELD_LIMIT_MM2

    @property
    def group(self) -> str:
        """Images that are not independent of each other share this."""
        return f"{self.source}/{self.case or self.image.parent.name + '/' + self.image.name}"

    @property
    def kind(self) -> Kind:
        if self.mask and self.reviewed:
            return "reviewed"
        if self.label != "abnormal":
            return "normal" if self.label == "normal" else "other"
        if self.mask:
            return "signet" if self.marks_signet else "marked"
        return "abnormal-slide" if self.is_slide else "abnormal-field"
