from itertools import count

import numpy as np
import pytest
import tifffile

from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import TISSUE, UNREADABLE
from napari_hcrf.store.stamps import Mark, Stamp

SHAPE = 600, 900
PINK = 230, 160, 200


@pytest.fixture(scope="session")
def slide_path(tmp_path_factory):
    """600 × 900 px at 0.5 µm/px, plain pink but for a dark square at (400, 700)."""
    pixels = np.full((*SHAPE, 3), PINK, np.uint8)
    pixels[400:450, 700:750] = 40
    path = tmp_path_factory.mktemp("slides") / "胃 slide.tif"
    tifffile.imwrite(
        path,
        pixels,
        tile=(256, 256),
        resolution=(2e4, 2e4),
        resolutionunit="centimeter",
        description="Jane Roe",
    )
    return path


@pytest.fixture
def make_result(tmp_path, slide_path, set_predictions):
    """Set predictions on a grid of 2.5 px: by default a ring at 0.95 over (100, 100, 300, 400)."""
    numbers = count()

    def make(probability=None, *, slide=None, mpp=1.25, region=None, tiles=None, unreadable=None, **summary):
        """`tiles` stops the run after that many; `unreadable` is a box of the grid."""
        slide = slide or open_slide(slide_path)
        step = slide.step_at(mpp)
        result = Result.for_slide(tmp_path / f"store-{next(numbers)}", slide)
        values = np.zeros(slide.shape_at(step), np.uint16)
        if probability is None:
            values[40:120, 40:160] = 950
            values[60:80, 60:80] = 200
        else:
            values[:] = probability
        content = np.full_like(values, TISSUE)
        if unreadable:
            content[unreadable.slices] = UNREADABLE
        run = set_predictions(
            result, values, step, lambda every: every[:tiles], key="set", tile_px=128, content=content
        )
        found = {
            "verdict": "abnormal",
            "reason": "carcinoma-found",
            "score": 0.97,
            "cpel": "abnormal",
            "tissue_area_mm2": 0.135,
            "tumour_area_mm2": 0.014375,
            "fields": (FieldScore(box=(0, 0, 160, 160), score=0.97),),
        }
        run.note_request(region, Summary(**found | summary) if tiles is None else None)
        return result

    return make


@pytest.fixture
def corrected(make_result):
    """The ring, with a part erased, a square added and one single pixel added."""
    result = make_result()
    stamps = [
        Stamp(100, 350, 50, np.full((1, 1), Mark.BENIGN)),
        Stamp(400, 700, 50, np.full((1, 1), Mark.TUMOUR)),
        Stamp(599, 899, 1, np.full((1, 1), Mark.TUMOUR)),
    ]
    Corrections(result.path).add("paint", stamps)
    return result


@pytest.fixture
def corrected_mask():
    """What `corrected` shows, worked out by hand."""
    mask = np.zeros(SHAPE, np.uint8)
    mask[100:300, 100:400] = mask[400:450, 700:750] = mask[599, 899] = 255
    mask[150:200, 150:200] = mask[100:150, 350:400] = 0
    return mask


@pytest.fixture
def marks_of():
    return lambda result: Corrections(result.path).marks(Box.of(result.record.shape))
