"""What each of a reader's actions stores, and what it must leave alone."""

import numpy as np
import pytest
import shapely
from scipy import ndimage

from napari_hcrf.errors import HcrfError
from napari_hcrf.geometry import Box
from napari_hcrf.geometry.raster import Raster
from napari_hcrf.review import hand_tools
from napari_hcrf.review.known import Known
from napari_hcrf.review.reading import Reading
from napari_hcrf.review.wand import wand
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp

WHOLE = Region.of(Box(0, 0, 1600, 2400))


def stamp(mask, mark):
    return Stamp.over(Box.of(mask.shape), 2, mask * np.uint8(mark))


def foci(review):
    review.editor.flush()
    return review.measurer.measure(review.threshold).foci


@pytest.fixture
def tissue(shapes):
    return shapes.disc(1.6, 1.5, 2.6) | shapes.disc(1.6, 4, 1.2)


def test_a_region_and_an_outline_cover_the_same_pixels():
    assert Region.of(Box(5, 5, 15, 15)).mask(Box(0, 0, 20, 20), 1).sum() == 100
    for seed in range(20):
        hull = shapely.multipoints(np.random.default_rng(seed).uniform(-10, 90, (6, 2))).convex_hull
        region, box = Region(polygons=[shapely.get_coordinates(hull)[:, ::-1].tolist()]), Box(3, 2, 40, 30)
        np.testing.assert_array_equal(region.mask(box, (2.0, 2.5)), Raster([hull]).read(box, (2.0, 2.5)))


@pytest.mark.parametrize("part", [{"tiles": 9}, {"region": Region.of(Box(0, 0, 900, 700))}, {}])
def test_marking_as_reviewed_labels_only_analysed_tissue(reviewed, tissue, shapes, marks, part):
    review = reviewed(tissue, shapes.disc(1, 1, 0.5), **part)
    before = Reading(review.result).known(Box.of(tissue.shape), 2)
    assert (before[tissue] == Known.NOT_ANALYSED).any() == bool(part)
    review.mark_reviewed(WHOLE)
    expected = (before == Known.MODEL_TUMOUR) * Mark.TUMOUR + (before == Known.MODEL_BENIGN) * Mark.BENIGN
    assert expected.any() and not expected[~tissue].any()
    np.testing.assert_array_equal(marks(review), expected)


@pytest.mark.parametrize("reason", ["not-h-and-e", "too-coarse", "faded"])
def test_a_slide_that_was_turned_down_is_not_analysed(reviewed, tissue, marks, reason):
    review = reviewed(tissue, verdict="not-assessable", reason=reason, score=None, tumour_area_mm2=0.0)
    assert (Reading(review.result).known(Box.of(tissue.shape), 2) == Known.NOT_ANALYSED).all()
    review.mark_reviewed(WHOLE)
    assert not marks(review).any() and "Nothing was marked" in review.said[0]


@pytest.mark.parametrize("said_by", ["class", "verdict"])
def test_a_reader_who_says_benign_is_never_given_the_false_alarms(reviewed, tissue, shapes, marks, said_by):
    review = reviewed(tissue, shapes.disc(1, 1, 0.5))
    if said_by == "verdict":
        review.change_opinion(verdict="normal")
    review.mark_reviewed(WHOLE, benign=said_by == "class")
    np.testing.assert_array_equal(marks(review), tissue * Mark.BENIGN)


def test_a_decision_leaves_the_readers_drawing_and_replaces_their_last_decision(
    reviewed, tissue, shapes, marks
):
    attention, drawn = shapes.disc(1.5, 1.5, 1), shapes.box(1.3, 1.3, 1.6, 2.4)
    review = reviewed(tissue, attention)
    review.editor.add("paint", [stamp(drawn, Mark.TUMOUR), Stamp(600, 700, 1, np.ones((1, 1), np.uint8))])
    for decision, mark in (("reject", Mark.BENIGN), ("accept", Mark.TUMOUR), ("reject", Mark.BENIGN)):
        review.decide(foci(review), review.threshold, decision)
        np.testing.assert_array_equal(marks(review), np.where(drawn, Mark.TUMOUR, attention * mark))
        if len(review.editor.corrections.history()) == 2:  # finer than the grid
            assert review.editor.corrections.marks(Box(600, 700, 601, 701)).item() == Mark.TUMOUR


def test_calling_a_slide_benign_is_one_action_and_never_covers_the_readers_tumour(
    reviewed, tissue, shapes, marks
):
    review = reviewed(tissue, shapes.disc(1, 1, 0.5))
    review.change_opinion(verdict="review")
    review.editor.flush()
    review.call_benign()
    np.testing.assert_array_equal(marks(review), tissue * Mark.BENIGN)
    assert review.opinion.verdict == "normal"
    review.editor.undo()
    assert not marks(review).any() and review.opinion.verdict == "review"
    review.decide(foci(review), review.threshold, "accept")
    review.call_benign()
    assert marks(review).max() == Mark.TUMOUR and review.opinion.verdict == "review"
    assert "You have marked tumour" in review.said[0]


def test_a_fill_stops_at_the_tissues_edge(reviewed, tissue, shapes, marks):
    review = reviewed(tissue)
    broken_loop = shapes.disc(1.6, 4, 0.8) & ~shapes.disc(1.6, 4, 0.7) & ~shapes.box(0, 3.9, 1.6, 4.1)
    review.editor.add("paint", [stamp(broken_loop, Mark.TUMOUR)])
    preview = stamp(shapes.disc(1.6, 4, 0.1), Mark.TUMOUR)
    hand_tools.fill(review, (800, 2000), Known.MODEL_BENIGN, Mark.TUMOUR, preview)
    hand_tools.fill(review, (5, 5), Known.GLASS, Mark.TUMOUR, preview)
    np.testing.assert_array_equal(marks(review), shapes.disc(1.6, 4, 1.2))
    assert "over the glass" in review.said[0]


@pytest.mark.parametrize("keeps", [True, False])
def test_tools_keep_to_the_tissue_unless_told_otherwise(reviewed, tissue, marks, keeps):
    review = reviewed(tissue)
    review.keeps_to_tissue = keeps
    hand_tools.mark_area(review, WHOLE, Mark.DYSPLASIA, step=2)
    np.testing.assert_array_equal(marks(review), (tissue | (not keeps)) * Mark.DYSPLASIA)


@pytest.mark.parametrize(("gap_mm", "closes"), [(0, True), (0.1, True), (0.6, False)])
def test_a_brush_loop_closes_and_fills_round_earlier_marks(reviewed, tissue, shapes, marks, gap_mm, closes):
    review, earlier = reviewed(tissue), shapes.disc(1.6, 1.5, 0.2)
    ring = shapes.disc(1.6, 1.5, 1.4) & ~shapes.disc(1.6, 1.5, 1.2) & ~shapes.box(0, 1.5, 1.6, 1.5 + gap_mm)
    review.editor.add("paint", [stamp(earlier, Mark.UNSURE)])
    hand_tools.stroke(review, stamp(ring, Mark.TUMOUR), loop_gap_px=50)
    found = marks(review)
    assert (found[earlier] == Mark.UNSURE).all() and not found[~shapes.disc(1.6, 1.5, 1.42)].any()
    assert (found[shapes.disc(1.6, 1.5, 1.1) & ~earlier] == Mark.TUMOUR * closes).all()


@pytest.mark.parametrize("mark", [Mark.TUMOUR, Mark.DYSPLASIA])
@pytest.mark.parametrize("name", ["holes", "specks", "smooth", "grow", "shrink"])
def test_tidying_by_tiles_equals_the_same_on_the_whole(reviewed, tissue, shapes, marks, name, mark):
    review = reviewed(tissue)
    small_hole, large_hole, speck = (
        shapes.disc(1.03, 1.03, 0.2),
        shapes.disc(1.9, 1.7, 0.8),
        shapes.disc(1.54, 4.1, 0.1),
    )
    drawn = shapes.disc(1.6, 1.5, 2.2) & ~small_hole & ~large_hole | speck
    review.editor.add("paint", [stamp(drawn, mark)])
    hand_tools.tidy(review, name, mark)
    expected = {
        "holes": lambda: drawn | small_hole,
        "specks": lambda: drawn & ~speck,
        "smooth": lambda: ndimage.gaussian_filter(np.float32(drawn), 7.5, truncate=3) > 0.5,
        "grow": lambda: ndimage.distance_transform_edt(~drawn) <= 5,
        "shrink": lambda: ndimage.distance_transform_edt(drawn) > 5,
    }[name]()
    np.testing.assert_array_equal(marks(review), expected * mark)
    assert len(review.editor.corrections.history()) == 2


def test_tidying_takes_in_the_models_attention_only_where_it_was_asked_to(reviewed, tissue, shapes, marks):
    mass, other, speck = shapes.disc(1.6, 1.5, 1), shapes.disc(1.6, 4, 0.5), shapes.disc(2.6, 1.5, 0.05)
    review = reviewed(tissue, mass & ~shapes.disc(1.6, 1.5, 0.2) | other | speck)
    hand_tools.tidy(review, "grow", Mark.TUMOUR)
    assert not marks(review).any()
    hand_tools.tidy(review, "holes", Mark.TUMOUR, foci(review)[:1])
    hand_tools.tidy(review, "specks", Mark.TUMOUR)
    np.testing.assert_array_equal(marks(review), mass * Mark.TUMOUR + speck * Mark.BENIGN)


def test_the_wand_follows_a_kind_of_tissue_through_its_texture():
    is_dark = np.indices((121, 121))[1] < 80
    nuclei = np.random.default_rng(0).normal(0, 25, (121, 121, 1))
    found = wand(
        np.uint8(np.clip(np.where(is_dark[..., None], (130, 70, 160), (215, 150, 200)) + nuclei, 0, 255))
    )
    assert found[40:80, 10:76].all() and not found[:, 85:].any()


def test_reading_blind_withholds_the_model_until_a_verdict_is_given(reviewed, tissue, shapes):
    review = reviewed(tissue, shapes.disc(1, 1, 0.5))
    review.blind = "all"
    review.reload()
    assert (review.summary, foci(review)) == (None, [])
    assert not review.predictions.potentials(review.predictions.grid, 2).any()
    with pytest.raises(HcrfError, match="Give your verdict first"):
        review.export_options()
    review.change_opinion(verdict="normal")
    review.reload()
    assert (review.summary.verdict, len(foci(review))) == ("abnormal", 1)
