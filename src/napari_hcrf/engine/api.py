"""Classify from Python."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_hcrf.engine.progress import Progress
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import Summary, Verdict
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.slide import Slide
from napari_hcrf.store.region import Region
from napari_hcrf.store.run import CERTAIN, Maps, Run


@dataclass(frozen=True)
class Classification:
    """A finished analysis. Its maps are the model's own, without corrections, at `map_mpp` µm/px."""

    path: Path
    """The result on disk, as `hcrf export`, `import` and `review` take it."""
    run_path: Path
    summary: Summary
    seconds: float

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    @property
    def reason(self) -> str:
        return self.summary.reason

    @property
    def score(self) -> float | None:
        return self.summary.score

    @property
    def cpel(self) -> str | None:
        return self.summary.cpel

    @property
    def tumour_area_mm2(self) -> float | None:
        """None when the image is not assessable."""
        return self.summary.tumour_area_mm2

    @property
    def tissue_area_mm2(self) -> float:
        return self.summary.tissue_area_mm2

    @property
    def run(self) -> Run:
        return Run(self.run_path)

    @property
    def map_mpp(self) -> float:
        return self.run.layout.mpp

    @property
    def probability(self) -> np.ndarray:
        return self._maps().probability / np.float32(CERTAIN)

    @property
    def attention(self) -> np.ndarray:
        return self._maps().attention(self.run.layout.threshold)

    def as_dict(self) -> dict[str, Any]:
        """What `hcrf classify --json` prints, but for the image's path."""
        provenance = self.run.provenance
        down, across = provenance.spacing_um
        return {
            "result": str(self.path),
            "verdict": self.verdict,
            "reason": self.reason,
            "score": None if self.score is None else round(self.score, 4),
            "cpel": self.cpel,
            "tumour_area_mm2": None if self.tumour_area_mm2 is None else round(self.tumour_area_mm2, 4),
            "tissue_area_mm2": round(self.tissue_area_mm2, 4),
            "unjudged_area_mm2": round(self.summary.unjudged_area_mm2, 4),
            "mpp": round((down * across) ** 0.5, 6),
            "model": provenance.model,
            "scales": list(self.summary.scales),
            "seconds": round(self.seconds, 2),
        }

    def _maps(self) -> Maps:
        run = self.run
        return run.maps(Box.of(run.layout.shape))


def classify(
    path_or_array: Any,
    mpp: float | None = None,
    *,
    region: Region | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Classification:
    """Classify a file, an RGB array or an open slide. `options` are the fields of `Settings`."""
    if "model" in options:
        options["model"] = os.fspath(options["model"])
    return classify_with(path_or_array, Settings(mpp=mpp, **options), region, on_progress)


def classify_with(
    image: Any,
    settings: Settings,
    region: Region | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Classification:
    if isinstance(image, str | os.PathLike):
        with open_slide(image) as opened:
            return classify_with(opened, settings, region, on_progress)
    started = time.perf_counter()
    slide = image if isinstance(image, Slide) else slide_from_array(image)
    slide.scaled(settings).known_spacing_um()  # refuse before the second that torch takes to load
    from napari_hcrf.engine.analysis import analyse

    for progress in analyse(slide, settings, region):
        if on_progress:
            on_progress(progress)
    assert progress.summary is not None
    return Classification(progress.result, progress.run, progress.summary, time.perf_counter() - started)
