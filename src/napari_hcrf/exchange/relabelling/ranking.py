"""How far an image's old mask or label disagrees with the model, so that likely faults come first."""

from typing import NamedTuple

from napari_hcrf.exchange.relabelling.deciding import model_refusal
from napari_hcrf.exchange.relabelling.old_mask import OldMask
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import Known
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.store.run import Run
from napari_hcrf.store.stamps import Mark


class Rank(NamedTuple):
    disagreement: float | None = None
    """1 - Dice or, with no outline to compare, how far the score is from the label."""
    fault: str = ""
    """What is wrong with the image or its mask."""
    note: str = ""
    """Why there is no disagreement, if nothing is wrong."""
    mpp: float | None = None

    @property
    def order(self) -> float:
        """Sorts faults first, and what cannot be compared last."""
        return -2 if self.fault else 1 if self.disagreement is None else -self.disagreement


def rank(old: OldMask, run: Run | None) -> Rank:
    mpp, label = max(old.slide.spacing_um) if old.slide.spacing_um else None, old.entry.label
    if old.fault:
        return Rank(fault=old.fault, mpp=mpp)
    if old.entry.mask and old.has_tumour != (label == "abnormal") and label in ("abnormal", "normal"):
        return Rank(
            fault=f"The label is {label}, but the mask marks {'' if old.has_tumour else 'no '}tumour.",
            mpp=mpp,
        )
    summary = run.summary() if run else None
    if (refusal := model_refusal(old, run)) or run is None or summary is None or summary.score is None:
        return Rank(note=refusal, mpp=mpp)
    if old.has_tumour:
        return Rank(1 - _dice(old, run), mpp=mpp)
    if label not in ("abnormal", "normal"):
        return Rank(note=f"The model's score cannot be compared with the label {label!r}.", mpp=mpp)
    return Rank(abs((label == "abnormal") - summary.score), mpp=mpp)


def _dice(old: OldMask, run: Run) -> float:
    grid, calls = Grid.of_run(run), Plane(Predictions(run), run.layout.threshold)
    shared = total = 0
    for tile in grid.tiles():
        marked = old.marks(tile, grid.step) == Mark.TUMOUR.value
        called = calls.read(tile, grid.step) == Known.MODEL_TUMOUR.value
        shared, total = shared + int((marked & called).sum()), total + int(marked.sum() + called.sum())
    return 2 * shared / max(total, 1)
