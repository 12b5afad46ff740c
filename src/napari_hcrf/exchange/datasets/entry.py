"""One image of a data set, as it is listed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.slide import Slide

Split = Literal["train", "val", "test"]


@dataclass(frozen=True)
class Entry:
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

    def open(self) -> Slide:
        return open_slide(self.image).scaled(Settings(mpp=self.mpp, force_mpp=True))
