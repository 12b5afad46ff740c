"""What the classes of a data set's mask mean. Masks and outlines are read as `hcrf import` reads them."""

import numpy as np

from napari_hcrf.exchange.datasets.entry import Entry, is_slide
from napari_hcrf.exchange.importing.classes import UnknownClassError, classes_named, listed, unanswered
from napari_hcrf.exchange.importing.mask_image import MASK_SUFFIXES, OVERVIEW, MaskImage
from napari_hcrf.exchange.importing.outline import Placement
from napari_hcrf.exchange.importing.outline_file import OutlineFile
from napari_hcrf.geometry import Box, centres
from napari_hcrf.progress import silent
from napari_hcrf.review.glass import SURVEY_MPP
from napari_hcrf.review.known import CLASS_GREYS, UNKNOWN
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue.finding import survey
from napari_hcrf.store.stamps import Mark

REVIEWED_GREYS = {str(grey): Mark(known) for known, grey in CLASS_GREYS.items()} | {str(UNKNOWN): Mark.NONE}


def read_classes(entry: Entry, slide: Slide) -> tuple[MaskImage | OutlineFile, dict[str, Mark | None]]:
    """The entry's mask or outlines, and what each class means. Raises `UnknownClassError` if in doubt."""
    assert entry.mask is not None
    source: MaskImage | OutlineFile
    if is_image := entry.mask.suffix.lower() in MASK_SUFFIXES:
        glass = (lambda: _glass(slide)) if is_slide(slide) and not entry.reviewed else None
        source = MaskImage(entry.mask, Placement.of(slide), silent, glass)
    else:
        source = OutlineFile(entry.mask, Placement.of(slide))
    marks = dict(source.defaults)
    if entry.reviewed and is_image:
        if marks.get("0") is not None:  # which it is not if the mask may be inverted
            marks["0"] = Mark.BENIGN
        if marks.keys() <= REVIEWED_GREYS.keys() and not source.remark:
            marks = {grey: REVIEWED_GREYS[grey] for grey in marks}
    marks |= {label: mark for name, mark in entry.classes for label in classes_named(name, marks)}
    if unknown := unanswered(marks):
        raise UnknownClassError(
            f"{entry.mask.name} leaves in doubt what these mean: {listed(unknown)}. {source.remark}".strip()
            + " Say so in the mask_classes column of index.csv, as in G3=tumour; Stroma=skip."
        )
    return source, marks


def _glass(slide: Slide) -> np.ndarray:
    tissue = survey(slide, SURVEY_MPP).tissue
    down, across = np.divide(tissue.shape, OVERVIEW).tolist()
    return ~tissue[np.ix_(*centres(Box.of(OVERVIEW), (down, across)))]
