"""One image of a data set, and what is known of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide

Split = Literal["train", "val", "test"]
Kind = Literal["marked", "signet", "reviewed", "abnormal-field", "abnormal-slide", "normal", "other"]

NO_SIGNET = "no-signet-cells"
"""The label of an image that has no signet ring cells, though it may hold other carcinoma."""
FIELD_LIMIT_MM2 = 2.5
"""A larger image is a slide, whose label says little about any one place."""


@dataclass(frozen=True)
class Item:
    image: Path
    label: str
    """`abnormal`, `normal`, or another word that only a recipe gives a meaning."""
    source: str
    """The name of the data set."""
    where: str
    """The row or file, for messages."""
    mask: Path | None = None
    case: str = ""
    split: Split | None = None
    mpp: float | None = None
    reviewed: bool = False
    """Whether what the mask leaves at 0 is known to be benign."""
    marks_signet: bool = False
    """Whether the mask marks signet ring cells, rather than carcinoma of any kind."""
    area_mm2: float = 0.0
    coarsest_mpp: float = 0.0
    """Measured on opening, like the area."""

    def open(self) -> Slide:
        return open_slide(self.image).scaled(Settings(mpp=self.mpp, force_mpp=True))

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
