from itertools import count

import numpy as np
import pytest

from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.editor import Editor
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.slides.opening import slide_from_array
from napari_hcrf.store.result import Result


@pytest.fixture
def reviewed(tmp_path, set_predictions):
    """Makes a review of a slide at 2 µm/px whose tissue and attention are given on a grid of 4 µm."""
    numbers = count()

    def reviewed(tissue, attention=None, *, reader="A", region=None, tiles=None, **summary):
        pixels = np.broadcast_to(np.uint8(next(numbers)), (*np.multiply(tissue.shape, 2), 3))
        slide = slide_from_array(pixels, spacing_um=(2.0, 2.0))
        result = Result.for_slide(tmp_path, slide)
        values = np.zeros(tissue.shape, np.uint16) if attention is None else np.uint16(attention * 900)
        run = set_predictions(
            result,
            values,
            (2.0, 2.0),
            lambda every: [tile for tile in every if tissue[tile.slices].any()][:tiles],
            key="run",
            tile_px=128,
            content=tissue.astype(np.uint16),
        )
        found = Summary(**{"verdict": "abnormal", "reason": "carcinoma-found", "score": 0.9} | summary)
        run.note_request(region, found if tiles is None else None)
        said = []
        review = SlideReview(
            slide, result, Editor(result.path, reader, lambda words: words and said.append(words))
        )
        review.said = said
        review.reload()
        return review

    return reviewed


@pytest.fixture
def shapes():
    """Masks on a grid of 4 µm, 3.2 mm by 4.8 mm. Places and sizes are in mm."""
    rows, columns = (np.indices((800, 1200)) + 0.5) * 0.004

    class Shapes:
        @staticmethod
        def disc(row, column, across):
            return np.hypot(rows - row, columns - column) < across / 2

        @staticmethod
        def box(top, left, bottom, right):
            return (rows > top) & (rows < bottom) & (columns > left) & (columns < right)

    return Shapes


@pytest.fixture
def marks():
    """A reader's marks on the grid, once all is saved."""

    def marks(review):
        review.editor.flush()
        review.reload()
        return review.editor.corrections.marks(review.predictions.grid, 2)

    return marks
