"""The Scribble tool, with real mouse and key events and the real process that runs the networks."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_hcrf.geometry import Box
from napari_hcrf.gui.private import canvas_widget
from napari_hcrf.review.scribbles import Proposal, Scope
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import slide_from_array
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark

DARK = (100, 100), (300, 200), (200, 500)
"""The middles of three like patches, which the model has missed. The last is in the second fragment."""
PALE, GLASS = (200, 150), (200, 320)


@pytest.fixture
def slide(store_run):
    pixels, tissue = np.full((400, 640, 3), (230, 170, 200), np.uint8), np.zeros((400, 640))
    tissue[20:380, 20:290] = tissue[20:380, 350:620] = 1
    for row, column in DARK:
        pixels[row - 50 : row + 50, column - 50 : column + 50] = 110, 60, 150
    slide = slide_from_array(pixels, "two fragments", (3.68, 3.68))
    store_run(slide, tissue * 0.1, 1, tissue=tissue, tile_px=256)
    return slide


def test_strokes_become_one_action_only_when_their_proposal_is_accepted(
    viewer, slide, settle, wait, tiny_model
):
    dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")[1]
    session, current, bar, canvas = (
        dock.session,
        dock.current,
        dock.chrome.scribble_bar,
        canvas_widget(viewer),
    )
    session.scribbling.settings = lambda: Settings(tiny_model)
    current.slides.open(slide)
    settle(session)
    stored = Corrections(current.review.result.path, current.reader)

    def key(*which):
        QTest.keyClick(canvas, *which)
        settle(session)

    def draw(row, column):
        ends = current.view.to_screen(np.array([(row, column - 25), (row, column + 25)])).round().astype(int)
        start, end = (QPoint(x, y) for y, x in ends.tolist())
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=start)
        QTest.mouseMove(canvas, end)
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=end)

    def at_points(read):
        return [read(Box(row, column, row + 1, column + 1), 1).item() for row, column in (*DARK, PALE, GLASS)]

    def proposed():
        settle(session)
        return at_points(current.overlays.drawing.proposal.read)

    assert not bar.isVisible()
    key("s")
    draw(*DARK[0])
    key(Qt.Key.Key_Return)  # Too early: the reader has seen nothing yet.
    assert bar.isVisible() and "Nothing was accepted" in current.message[0]
    key("x")
    draw(*PALE)
    assert proposed() == [1, 1, 0, 2, 0]
    draw(*DARK[1])
    assert proposed()[1] == Mark.BENIGN
    key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    key("z")
    assert not bar.isVisible() and "Proposal" not in viewer.layers
    key("s")
    assert proposed() == [1, 1, 0, 2, 0]
    bar.scope.activated.emit(2)
    assert proposed() == [1, 1, 1, 2, 0]
    assert set(np.unique(viewer.layers["Proposal"].data)) >= {1, 2} and not stored.history()

    key(Qt.Key.Key_Return)
    (action,) = stored.history()
    assert at_points(stored.marks) == [1, 1, 1, 2, 0] and "Proposal" not in viewer.layers
    assert "strokes: 1 tumour, 1 benign; scope: slide; model: tiny" in action.detail
    QTest.mouseClick(dock.toolbar.undo, Qt.MouseButton.LeftButton)
    settle(session)
    draw(*PALE)
    settle(session)
    key(Qt.Key.Key_Escape)
    key(Qt.Key.Key_Return)
    assert at_points(stored.marks) == [0] * 5 and "Proposal" not in viewer.layers


def scribble(session, point):
    session.tools.take_up("scribble")
    session.tools.gesture.press(point)
    session.tools.gesture.release(point)


def test_it_refuses_where_it_would_show_a_hidden_model_or_has_none(new_session, slide, settle):
    session = new_session(slide)
    session.current.set_blind("all")
    scribble(session, DARK[0])
    assert "hidden" in session.scribbling.answer
    session.current.set_blind("off")
    session.current.slides.open(synthetic_slide((300, 300), mpp=3))
    settle(session)
    assert (session.scribbling.answer, session.current.review.strokes) == (None, ())
    scribble(session, DARK[0])
    assert "Classify the slide first" in session.scribbling.answer
    assert session.current.classifier.inference.process is None


def test_a_classification_goes_on_after_a_proposal_and_a_crash_keeps_the_strokes(
    new_session, wait, look_at, tiny_model
):
    session = new_session(synthetic_slide((3600, 3600), mpp=3))
    current, scribbling, classifier = session.current, session.scribbling, session.current.classifier
    current.settings = Settings(tiny_model)
    look_at(session, (1800, 1800), 0.5)
    scribbling.set_scope(Scope.VIEW)
    current.classify(current.settings)
    wait(lambda: classifier.progress and classifier.progress.done > 4)
    scribble(session, (1800, 1800))
    wait(lambda: not scribbling.busy)
    assert isinstance(scribbling.answer, Proposal) and classifier.job is not None
    wait(lambda: classifier.job is None and not session.busy)
    assert current.review.summary is not None

    classifier.inference.process.kill()
    wait(lambda: isinstance(scribbling.answer, str))
    assert len(current.review.strokes) == 1 and current.review.proposal is None
