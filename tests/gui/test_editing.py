"""Painting through the real Labels layer, checked against what is on disk."""

import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box
from napari_hcrf.gui.layers.drawing import OUTLINE
from napari_hcrf.review import hand_tools, marking
from napari_hcrf.review.known import CLASSES, TUMOUR, Known, is_any
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark

SHAPE = (600, 900)
WHOLE = Box.of(SHAPE)
STEP = 3.7
GRID = (163, 244)


def attention(session):
    return session.current.viewer.layers["Attention"]


def pixel(session, point):
    """Where a level-0 pixel is in the attention layer."""
    return attention(session).world_to_data(session.current.view.to_world(np.add(point, 0.5)))


def on_disk(session, box=WHOLE, reader=None):
    return Corrections(session.current.review.result.path, reader).marks(box)


def mask_on_disk(session, reader=None):
    return is_any(Reading(session.current.review.result.path, reader=reader).known(WHOLE), TUMOUR)


def at_level_0(grid):
    rows, columns = (((np.arange(size) + 0.5) / STEP).astype(int) for size in SHAPE)
    return grid[rows][:, columns]


def disc(centre, radius):
    rows, columns = np.indices(GRID)
    return np.hypot(rows - centre[0], columns - centre[1]) < radius


def test_any_edits_by_two_readers_equal_the_same_on_two_plain_arrays(new_session, settle, look_at, store_run):
    session, seeds = new_session(), iter(range(10**6))
    current = session.current

    class Editing(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.slide = synthetic_slide(SHAPE, seed=next(seeds))
            self.readers = {
                name: SimpleNamespace(
                    states=[np.zeros(SHAPE, np.uint8)], undone=[], threshold=0.5, verdict=None
                )
                for name in ("A", "B")
            }
            self.probability, self.runs = np.zeros(SHAPE), 0
            self.switch("A")
            self.reopen()

        @rule(name=st.sampled_from("AB"))
        def switch(self, name):
            current.set_reader(name)
            self.own = self.readers[name]

        @rule(verdict=st.sampled_from(["normal", "abnormal", None]))
        def conclude(self, verdict):
            current.change_opinion(verdict=verdict)
            self.own.verdict = verdict

        @rule()
        def reopen(self):
            current.viewer.layers.clear()
            settle(session)
            current.slides.open(self.slide)
            settle(session)

        @rule(row=st.integers(0, 599), column=st.integers(0, 899), zoom=st.sampled_from([0.1, 1, 2, 4, 8]))
        def move(self, row, column, zoom):
            look_at(session, (row, column), zoom)

        @rule(corners=st.tuples(*[st.floats(0, 0.999)] * 4), mark=st.sampled_from(CLASSES))
        def paint(self, corners, mark):
            layer, (window, step) = attention(session), current.overlays.drawing.window
            rows, columns = np.sort((np.reshape(corners, (2, 2)) * window.shape).astype(int), axis=0).T
            layer.paint_polygon(
                [(rows[i] + i, columns[j] + j) for i, j in ((0, 0), (0, 1), (1, 1), (1, 0))], mark
            )
            box = Box(rows[0], columns[0], rows[1] + 1, columns[1] + 1).shift(*window[:2]).scale(step)
            self.own.states.append(self.own.states[-1].copy())
            self.own.states[-1][box.slices] = mark
            self.own.undone = []

        @rule()
        def undo(self):
            attention(session).undo()
            if len(self.own.states) > 1:
                self.own.undone.append(self.own.states.pop())

        @rule()
        def redo(self):
            attention(session).redo()
            if self.own.undone:
                self.own.states.append(self.own.undone.pop())

        @rule(row=st.integers(0, 160), column=st.integers(0, 240), threshold=st.sampled_from([0.3, 0.5, 0.9]))
        def rerun(self, row, column, threshold):
            grid = 0.4 * disc((row, column), 60) + 0.4 * disc((row, column), 30)
            self.runs += 1
            store_run(self.slide, grid, STEP, key=f"run{self.runs}")
            for reader in self.readers.values():  # It is another model.
                reader.threshold = 0.5
            self.probability, self.own.threshold = at_level_0(grid), threshold
            current.reload()
            current.edit(lambda review: review.set_threshold(threshold))

        @invariant()
        def disk_and_screen_agree_with_the_array(self):
            settle(session)
            for name, reader in self.readers.items():
                marks = reader.states[-1]
                tumour = np.where(marks, marks == Mark.TUMOUR, self.probability >= reader.threshold)
                np.testing.assert_array_equal(on_disk(session, reader=name), marks)
                np.testing.assert_array_equal(mask_on_disk(session, name), tumour)
                assert Reading(current.review.result, reader=name).opinion.verdict == reader.verdict
            marks, tumour = self.own.states[-1], mask_on_disk(session, current.reader)
            window, step = current.overlays.drawing.window
            expected = marks[step // 2 :: step, step // 2 :: step][window.slices]
            cut = slice(expected.shape[0]), slice(expected.shape[1])
            shown = attention(session).data[cut]
            known = np.where(shown // OUTLINE == 1, current.overlays.drawing.known[cut], shown % OUTLINE)
            np.testing.assert_array_equal(known * is_any(known, CLASSES), expected)
            if step == 1:
                np.testing.assert_array_equal(is_any(known, TUMOUR), tumour[window.slices])

    run_state_machine_as_test(Editing, settings=settings(max_examples=5, stateful_step_count=25))


def test_a_single_pixel_can_be_painted_far_into_a_huge_slide(new_session, look_at, settle):
    session = new_session(synthetic_slide((100_000, 100_000), mpp=0.25))
    look_at(session, (98_765, 87_654), 0.05)
    attention(session).brush_size = 1
    attention(session).paint(pixel(session, (98_765, 87_654)), 1)
    settle(session)
    assert session.current.review.editor.corrections.boxes() == [Box(98_765, 87_654, 98_766, 87_655)]


def test_a_stroke_is_kept_when_the_view_moves_at_once(new_session, look_at):
    session = new_session(synthetic_slide(SHAPE))
    look_at(session, (100, 100), 1)
    session.current.overlays.redraw()
    attention(session).paint(pixel(session, (100, 100)), 1)
    look_at(session, (500, 800), 1)
    assert Box.around(on_disk(session) == Mark.TUMOUR) == Box(85, 85, 116, 116)


@pytest.mark.parametrize("zoom", [0.2, 8])
def test_fill_takes_a_whole_region_and_no_more(new_session, look_at, settle, store_run, zoom, monkeypatch):
    monkeypatch.setattr(marking, "PIECE", 50)
    slide, first, second = synthetic_slide(SHAPE), disc((80, 70), 60), disc((80, 190), 30)
    store_run(slide, 0.9 * (first | second), STEP)
    session = new_session(slide)
    look_at(session, (300, 260), zoom)
    attention(session).fill(pixel(session, (300, 260)), 0)
    settle(session)
    np.testing.assert_array_equal(mask_on_disk(session), at_level_0(second))
    np.testing.assert_array_equal(on_disk(session) == Mark.BENIGN, at_level_0(first))


def test_a_fill_that_escapes_is_refused_whole(new_session, look_at, settle, monkeypatch):
    monkeypatch.setattr(marking, "MAX_FILL_TILES", 5)
    session = new_session(synthetic_slide((20_000, 20_000)))
    look_at(session, (9000, 9000), 1)
    attention(session).fill(pixel(session, (9000, 9000)), 1)
    settle(session)
    assert "spreads too far" in session.current.message[0]
    assert not session.current.review.editor.corrections.boxes()
    assert (attention(session).data % OUTLINE == Known.NOT_ANALYSED).all()


def test_a_polygon_may_be_drawn_across_several_views(new_session, look_at, settle):
    session = new_session(synthetic_slide(SHAPE))
    polygon = attention(session)._overlays["polygon"]
    for corner, zoom in (((50, 50), 1), ((50, 850), 2), ((550, 850), 0.5), ((550, 50), 0.5)):
        look_at(session, corner, zoom)
        polygon.points = [*polygon.points, np.add(pixel(session, corner), 0.4).tolist()]
    polygon.add_polygon_to_labels(attention(session))
    settle(session)
    assert Box.around(on_disk(session)) == Box(50, 50, 550, 850)
    assert on_disk(session, Box(50, 50, 550, 850)).all()
    assert len(session.current.review.editor.corrections.history()) == 1


def test_removing_the_layer_keeps_the_last_stroke_and_a_tool_brings_it_back(new_session, settle):
    session = new_session(synthetic_slide(SHAPE))
    attention(session).paint(pixel(session, (300, 300)), 1)
    session.current.viewer.layers.remove("Attention")
    settle(session)
    assert on_disk(session)[300, 300] == Mark.TUMOUR
    session.tools.take_up("erase", 1)
    settle(session)
    assert (
        attention(session).get_value(session.current.view.to_world((300, 300)), world=True) % OUTLINE
        == Mark.TUMOUR
    )


def test_a_failed_write_is_loud_and_loses_nothing(new_session, settle, wait, monkeypatch):
    slide = synthetic_slide(SHAPE)
    session = new_session(slide)
    current, connect, path = session.current, sqlite3.connect, session.current.review.result.path
    attention(session).paint(pixel(session, (100, 100)), 1)
    settle(session)
    with monkeypatch.context() as disk:
        disk.setattr(sqlite3, "connect", lambda at, **_: connect(f"{at.as_uri()}?mode=ro", uri=True))
        attention(session).paint(pixel(session, (300, 300)), 1)
        wait(lambda: current.message[1])
        assert current.message[0].startswith("Not saved.")
        with pytest.raises(ResultError, match="cannot be saved"):
            current.flush()
        attention(session).undo()
        for shown in (synthetic_slide(SHAPE, seed=1), slide):
            current.slides.open(shown)
            settle(session)
        assert current.saving.failure
        assert (
            attention(session).get_value(current.view.to_world((300, 300)), world=True) % OUTLINE
            == Mark.TUMOUR
        )
    wait(lambda: not current.saving.failure and not current.message[1])
    assert Corrections(path).marks(WHOLE)[(100, 300), (100, 300)].tolist() == [Mark.TUMOUR] * 2


def test_two_windows_on_one_slide_see_and_keep_each_others_work(new_session, settle):
    first, second = (new_session(synthetic_slide(SHAPE)) for _ in range(2))
    attention(first).paint(pixel(first, (100, 100)), 1)
    attention(second).paint(pixel(second, (400, 700)), Mark.BENIGN)
    first.current.change_opinion(note="from the first")
    second.current.change_opinion(verdict="review")
    for session in (first, second, first):
        settle(session)
        session.current.reload()
        settle(session)
    for session in (first, second):
        values = [
            attention(session).data[*np.round(pixel(session, at)).astype(int)] % OUTLINE
            for at in ((100, 100), (400, 700))
        ]
        assert values == [Mark.TUMOUR, Mark.BENIGN]
        opinion = session.current.review.opinion
        assert (opinion.note, opinion.verdict) == ("from the first", "review")


@pytest.fixture
def reviewing(new_session, store_run):
    slide = synthetic_slide(SHAPE, mpp=4.0)
    regions = disc((40, 40), 20), disc((100, 128), 40), disc((40, 210), 10)
    fields = ((0, 0, 100, 100), 0.99), ((200, 200, 300, 300), 0.45), ((400, 700, 500, 800), 0.2)
    store_run(slide, np.tensordot((0.7, 0.95, 0.6), regions, 1), STEP, fields=fields, tissue=np.ones(GRID))
    return new_session(slide), regions


def test_regions_are_ranked_and_a_key_decides_exactly_one(reviewing, settle):
    session, (medium, worst, least) = reviewing
    navigator, pixel_mm2 = session.navigator, (STEP * 4) ** 2 / 1e6
    assert [focus.probability for focus in navigator.foci] == [0.95, 0.7, 0.6]
    assert navigator.foci[0].area_mm2 == pytest.approx(worst.sum() * pixel_mm2)
    navigator.decide("reject")  # nothing is chosen yet, so this only shows the first
    navigator.decide("accept")
    navigator.decide("reject")
    settle(session)
    assert [focus.status for focus in navigator.foci] == ["accepted", "rejected", "open"]
    assert navigator.chosen == navigator.foci[2:]
    np.testing.assert_array_equal(on_disk(session), at_level_0(worst + 2 * medium))
    assert navigator.measures.reader.tumour_area_mm2 == pytest.approx((worst | least).sum() * pixel_mm2)

    session.current.edit(lambda review: review.set_threshold(0.99))
    settle(session)
    assert not navigator.foci
    assert navigator.measures.reader.tumour_area_mm2 == pytest.approx(worst.sum() * pixel_mm2)


def test_marking_an_area_reviewed_freezes_what_is_shown_and_revert_frees_it(reviewing, settle, look_at):
    session, regions = reviewing
    review, predicted = session.current.review, at_level_0(sum(regions) > 0)
    look_at(session, (370, 470), 0.5)
    attention(session).brush_size = 1
    attention(session).paint(pixel(session, (370, 470)), 0)
    look_at(session, (300, 450), 4)
    shown = mask_on_disk(session)
    assert (shown != predicted).sum() == 1
    review.mark_reviewed(session.current.view_region())
    settle(session)
    np.testing.assert_array_equal(on_disk(session), np.where(shown, Mark.TUMOUR, Mark.BENIGN))
    hand_tools.mark_area(review, session.current.view_region(), Mark.REVERT)
    settle(session)
    assert not on_disk(session).any()


def test_the_least_certain_field_comes_first(reviewing):
    session, _ = reviewing
    for centre in (250, 250), (450, 750), (50, 50):
        session.navigator.next_doubt()
        assert session.current.view.to_slide(session.current.viewer.scene.camera.center) == pytest.approx(
            centre
        )


def test_every_layer_that_explains_draws_from_the_store(reviewing, settle, look_at):
    from napari_hcrf.gui.layers.drawing import OVERLAYS

    session, _ = reviewing
    current = session.current
    for name in OVERLAYS:
        current.overlays.add(name)
    look_at(session, (300, 450), 3)
    attention(session).paint(pixel(session, (400, 470)), 0)
    settle(session)

    def shown(name, point=(400, 470)):
        return current.viewer.layers[name].get_value(current.view.to_world(point), world=True)

    assert [layer.name for layer in current.viewer.layers][1:] == list(OVERLAYS)
    assert [shown(name) for name in ("Probability", "Pixel unary", "Patch binary")] == [0, 5, 5]
    assert shown("Probability", (300, 470)) == 5
    attention(session).visible = False
    settle(session)
    assert shown("Probability") == 5
    assert (shown("CPEL patches", (385, 445)), shown("Tissue analysed")) == (4, 1)
    assert (shown("My changes"), shown("My changes", (300, 470))) == (Mark.BENIGN, 0)
    assert (shown("CPEL fields", (2, 50)), shown("CPEL fields", (50, 50))) == (5, 0)
    assert current.overlays.probability_at(current.view.to_world((400, 470))) == 0.95


def test_undo_leaves_the_tool_in_hand(new_session):
    session = new_session(synthetic_slide(SHAPE))
    for tool in ("erase", "paint", "pan_zoom"):
        session.tools.take_up(tool, Mark.TUMOUR)
        session.tools.undo()
        assert attention(session).mode == tool
