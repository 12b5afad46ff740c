"""Fragments, foci and figures, on shapes of known size."""

import math

import numpy as np
import pytest

from napari_hcrf.geometry import Box
from napari_hcrf.review.foci import entries
from napari_hcrf.review.reading import Reading
from napari_hcrf.store.stamps import Mark, Stamp


def measure(review):
    review.editor.flush()
    return Reading(review.result, reader=review.reader).measure()


@pytest.fixture
def biopsy(reviewed, shapes):
    """Three fragments above and two below, a crumb, and tumour in the second and fourth."""
    tissue = shapes.disc(0.7, 0.7, 1) | shapes.box(0.1, 1.5, 1.4, 3.5) | shapes.disc(0.6, 4.2, 0.8)
    tissue |= shapes.disc(2.4, 1, 1.2) | shapes.disc(2.2, 3, 1) | shapes.disc(2.2, 3.7, 0.1)
    return reviewed(tissue, shapes.box(0.3, 1.7, 0.8, 2.9) | shapes.disc(2.4, 1, 0.6))


def test_the_figures_of_a_report(biopsy):
    found = measure(biopsy)
    areas = [math.pi / 4, 2.6, math.pi * 0.16, math.pi * 0.36, math.pi * (0.25 + 0.0025)]
    assert [fragment.tissue_area_mm2 for fragment in found.fragments] == pytest.approx(areas, rel=0.005)
    assert [bool(fragment.tumour_area_mm2) for fragment in found.fragments] == [0, 1, 0, 1, 0]
    assert [(focus.fragment, focus.length_mm) for focus in found.foci] == [
        (2, pytest.approx(1.3, abs=0.025)),
        (4, pytest.approx(0.6, abs=0.025)),
    ]
    assert found.model.tumour_percent == pytest.approx(100 * (0.6 + math.pi * 0.09) / sum(areas), rel=0.005)
    assert found.model.in_words() == "2 of 5 fragments, largest focus 1.3 mm, 15% of the tissue"
    assert found.reader == found.model and not found.is_readers


def test_an_excluded_fragment_leaves_only_that_readers_figures(biopsy):
    before = measure(biopsy)
    biopsy.exclude(before.fragments[1], before, True)
    after = measure(biopsy)
    assert after.model == before.model == Reading(biopsy.result, reader="B").measure().reader
    assert (after.reader.fragments, after.reader.fragments_involved, after.reader.foci) == (4, 1, 1)
    assert after.reader.largest_focus_mm == pytest.approx(0.6, abs=0.025)
    assert after.reader.tissue_area_mm2 == pytest.approx(before.model.tissue_area_mm2 - 2.6, rel=0.005)
    assert len(after.foci) == 2
    biopsy.exclude(after.fragments[1], after, False)
    assert measure(biopsy).reader == before.model


def test_areas_count_tissue_only_and_two_classes_count_as_neither(biopsy, shapes):
    drawn = shapes.box(0, 0, 1.3, 1.3) * Mark.TUMOUR + shapes.box(0.3, 1.7, 0.8, 2.3) * Mark.DYSPLASIA
    biopsy.editor.add(
        "import", [Stamp.over(Box.of(drawn.shape), 2, drawn + shapes.disc(2.4, 1, 0.6) * Mark.UNSURE)]
    )
    found = measure(biopsy)
    assert found.reader.tumour_area_mm2 == pytest.approx(math.pi / 4 + 0.3, rel=0.005)
    assert (found.dysplasia_area_mm2, found.unsure_area_mm2) == pytest.approx(
        (0.3, math.pi * 0.09), rel=0.005
    )
    assert [focus.status for focus in found.foci] == ["partly reviewed", "marked"]
    assert (
        Reading(biopsy.result, reader="A").known(Box(2, 2, 3, 3)).item() == Mark.TUMOUR
    )  # on glass, as drawn


def test_near_regions_are_one_focus_within_a_fragment_and_small_ones_are_listed_last(reviewed, shapes):
    tissue = shapes.box(0.1, 0.1, 3.1, 3.5) | shapes.box(0.1, 3.6, 1, 4.7) | shapes.disc(2.5, 4.3, 0.12)
    near = shapes.disc(0.6, 0.6, 0.4) | shapes.disc(0.6, 1.15, 0.4)
    across_a_gap = shapes.box(0.2, 3.1, 0.6, 3.5) | shapes.box(0.2, 3.6, 0.5, 3.9)
    specks = np.logical_or.reduce([shapes.disc(2.5, column, 0.05) for column in (0.5, 1.5, 2.5, 4.3)])
    found = measure(reviewed(tissue, near | across_a_gap | specks))
    assert [len(entry) for entry in entries(found.foci)] == [1, 1, 1, 4]
    assert found.foci[0].length_mm == pytest.approx(0.95, abs=0.025)
    assert [focus.fragment for focus in found.foci[:3]] == [1, 1, 2]
    assert sum(focus.area_mm2 for focus in found.foci) == pytest.approx(found.model.tumour_area_mm2)
    assert (found.model.fragments, found.model.fragments_involved) == (3, 3)  # a crumb with tumour is one


def test_a_slide_of_glass(reviewed):
    found = measure(reviewed(np.zeros((200, 200), bool)))
    assert (found.fragments, found.foci, found.model.tumour_percent) == ([], [], 0)
