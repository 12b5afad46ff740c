"""One slide's path through the real window: foci, fragments, the map, the tools, and two readers."""

import numpy as np
import pytest

from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.consensus import CONSENSUS
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.opening import slide_from_array
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.stamps import Mark, Stamp

FOCI = (300, 300), (1100, 500), (500, 1700)
"""Largest first. The last is in the second fragment."""


def new_slide(store_run, shade=200):
    pixels = np.full((1600, 2400, 3), shade, np.uint8)
    pixels[1200:1300, 900:1000] = 120, 60, 160
    slide, tissue, grid = slide_from_array(pixels, f"{shade}", (1.0, 1.0)), *np.zeros((2, 400, 600))
    tissue[25:375, 25:275] = tissue[25:375, 325:575] = 1
    for half, (row, column) in zip((30, 25, 20), np.array(FOCI) // 4, strict=True):
        grid[row - half : row + half, column - half : column + half] = 0.9
    store_run(slide, grid, 4, tissue=tissue)
    return slide


class Hand:
    """Real mouse and key events, at places on the slide."""

    def __init__(self, dock, settle):
        from qtpy.QtCore import Qt
        from qtpy.QtTest import QTest

        from napari_hcrf.gui.private import canvas_widget

        self.dock, self.canvas, self.settle = (
            dock,
            canvas_widget(dock.current.viewer),
            lambda: settle(dock.session),
        )
        self.qt, self.test, self.left = Qt, QTest, Qt.MouseButton.LeftButton

    def at(self, point):
        from qtpy.QtCore import QPoint

        return QPoint(
            *np.round(self.dock.current.view.to_screen(np.array([point]))[0, ::-1]).astype(int).tolist()
        )

    def click(self, widget, **options):
        self.test.mouseClick(
            widget, self.left, options.pop("modifier", self.qt.KeyboardModifier.NoModifier), **options
        )
        self.settle()

    def pick(self, view, row, **options):
        view.scrollTo(view.model().index(row, 0))
        self.click(view.viewport(), pos=view.visualRect(view.model().index(row, 0)).center(), **options)

    def drag(self, *points):
        self.test.mousePress(self.canvas, self.left, pos=self.at(points[0]))
        for point in points[1:]:
            self.test.mouseMove(self.canvas, self.at(point))
        self.test.mouseRelease(self.canvas, self.left, pos=self.at(points[-1]))
        self.settle()

    def key(self, key):
        self.test.keyClick(self.canvas, key)
        self.settle()

    def marks(self, *points, reader=None):
        stored = Corrections(self.dock.current.review.result.path, reader or self.dock.current.reader)
        return [stored.marks(Box(row, column, row + 1, column + 1)).item() for row, column in points]


@pytest.fixture
def hand(viewer, store_run, settle, monkeypatch):
    monkeypatch.setattr("napari_hcrf.engine.worker.client.Inference.warm", lambda *_: None)
    hand = Hand(viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")[1], settle)
    hand.settle()
    hand.dock.current.slides.open(new_slide(store_run))
    hand.settle()
    return hand


def test_from_the_models_verdict_to_mine(hand):
    dock = hand.dock
    assert "2 of 2 fragments, largest focus 0.3" in dock.verdict.figures.value
    assert dock.call_button.text == "Classify again"
    hand.click(dock.foci.benign)
    assert (hand.marks(*FOCI, (800, 800), (800, 1200)), dock.opinion.choices["normal"].isChecked()) == (
        [2, 2, 2, 2, 0],
        True,
    )
    hand.click(dock.toolbar.undo)
    assert (hand.marks(*FOCI), dock.current.review.opinion.verdict) == ([0, 0, 0], None)

    hand.pick(dock.foci.list, 0)
    hand.pick(dock.foci.list, 2, modifier=hand.qt.KeyboardModifier.ControlModifier)
    hand.key("a")
    hand.click(dock.foci.reject_rest)
    assert (hand.marks(*FOCI), dock.history.count()) == ([1, 2, 1], 2)

    hand.pick(dock.foci.fragments.list, 1)
    assert "1 of 1 fragment," in dock.opinion.figures.text()
    assert "2 of 2 fragments" in dock.verdict.figures.value
    hand.click(dock.opinion.choices["abnormal"])
    dock.opinion.lauren.activated.emit(2)
    dock.current.flush()
    assert Reading(dock.current.review.result).opinion.lauren_type == "diffuse"


def test_knowing_where_you_are_and_seeing_the_cells(hand, viewer, store_run, wait):
    from napari.layers import Shapes

    dock, current, overview = hand.dock, hand.dock.current, hand.dock.chrome.overview
    hand.click(overview.map, pos=overview.map.rect().center() / 2)
    assert current.view.to_slide(viewer.scene.camera.center) == pytest.approx((400, 600), abs=20)
    current.view.centre_on((300, 420))
    for key, power, has_heat in (("1", 2, True), ("3", 10, False), ("5", 40, False)):
        hand.key(key)
        assert current.view.per_screen_px() == pytest.approx(9.2 / power)
        assert float(overview.power.text()[:-1]) == power
        assert viewer.layers["Probability"].data.any() == has_heat
    ((_, line),) = current.overlays.drawing.lines
    assert line[:, 1].max() == pytest.approx(420, abs=0.5)
    wait(dock.session.looking.seen.any)
    assert (
        dock.session.looking.seen[300 * 128 // 2400, 420 * 128 // 2400]
        and dock.session.looking.seen.mean() < 0.2
    )

    hand.click(overview.fit)
    hand.click(dock.toolbar.tools["ruler"])
    hand.drag((1200, 200), (1200, 1700))
    assert float(dock.session.tools.gesture.lines()[0].words.removesuffix(" mm")) == pytest.approx(
        1.5, abs=0.011
    )
    dock.legend.threshold.setValue(70)
    assert [band.text() for band in dock.legend.bands][::4] == ["≥0.70", "≥0.94"]

    viewer.layers["Probability"].visible = False
    viewer.layers["Attention"].opacity = 0.5
    dock.legend.reading.setText("Probability 0.90")
    current.slides.open(new_slide(store_run, 201))
    hand.settle()
    assert (viewer.layers["Probability"].visible, viewer.layers["Attention"].opacity) == (False, 0.5)
    assert dock.legend.reading.text() == "Probability"
    shapes = viewer.add_layer(Shapes(ndim=2, affine=viewer.layers["Attention"].affine))
    assert (shapes.units, shapes.data_to_world((10, 10))) == (current.view.image.units, (10, 10))


def test_changing_fields_never_mixes_units(hand, viewer, monkeypatch):
    warned = []
    monkeypatch.setattr("napari._vispy.canvas.show_warning", warned.append)
    for spacing_um in (None, (0.5, 0.5), None):
        hand.dock.current.slides.open(
            slide_from_array(np.full((300, 300, 3), 99, np.uint8), spacing_um=spacing_um)
        )
        viewer.screenshot(flash=False)
    hand.dock.current.slides.show_pixel_size(2.0)
    viewer.screenshot(flash=False)
    assert not warned and viewer.layers.extent.units is not None


def test_lasso_polygon_wand_and_the_rest(hand):
    dock = hand.dock
    hand.key("l")
    hand.click(dock.toolbar.classes[Mark.DYSPLASIA])
    hand.drag((600, 900), (600, 1500), (800, 1500), (800, 900))
    assert hand.marks((700, 1000), (700, 1200), (700, 1400), (900, 1000)) == [7, 0, 7, 0]

    hand.key("g")
    hand.click(dock.toolbar.classes[Mark.UNSURE])
    for corner in ((1000, 1400), (1000, 1800), (1100, 1800), (1400, 1400), (1450, 2200)):
        hand.drag(corner)
    hand.key(hand.qt.Key.Key_Backspace)
    hand.drag((1100, 1800), (1400, 1800))
    assert hand.marks((1050, 1500)) == [0]
    hand.drag((1000, 1400))
    assert hand.marks((1350, 1750), (1420, 1900)) == [8, 0]
    assert "Attention" in dock.current.viewer.layers

    hand.key("w")
    hand.click(dock.toolbar.classes[Mark.TUMOUR])
    hand.drag((1250, 950))
    assert hand.marks((1230, 930), (1270, 970), (1250, 880)) == [1, 1, 0]
    dock.toolbar.rest_is_benign()
    hand.settle()
    assert hand.marks((1250, 950), (700, 1000), *FOCI, (1250, 880), (700, 1200)) == [1, 7, 2, 2, 2, 2, 0]
    assert dock.history.count() == 4


def test_blind_reading_and_then_a_consensus(hand):
    dock, panel, path = hand.dock, hand.dock.two_readers, hand.dock.current.review.result.path
    Corrections(path, "B").add("paint", [Stamp(200, 200, 200, np.array([[Mark.TUMOUR, Mark.UNSURE]]))])
    change_opinion(path, "B", verdict="abnormal")
    panel.blind.activated.emit(2)
    hand.settle()
    assert (dock.verdict.headline.value, dock.verdict.figures.value, dock.foci.model.entries) == (
        "Model: hidden",
        "",
        [],
    )
    assert not dock.current.viewer.layers["Probability"].data.any() and not panel.other.isEnabled()
    dock.current.review.editor.add("paint", [Stamp(200, 200, 200, np.array([[Mark.TUMOUR, Mark.BENIGN]]))])
    hand.click(dock.opinion.choices["abnormal"])
    assert (dock.verdict.headline.value, len(dock.foci.model.entries)) == ("Model: Carcinoma detected", 3)

    panel.other.activated.emit(1)
    hand.settle()
    assert dock.current.viewer.layers["Other reader"].data.any()
    hand.click(panel.next)
    assert "you say benign, and B unsure" in panel.words.text()
    hand.click(panel.classes[Mark.DYSPLASIA])
    assert not dock.session.comparing.places
    places = (300, 300), (300, 500)
    assert [hand.marks(*places, reader=name) for name in (None, "B", CONSENSUS)] == [[1, 2], [1, 8], [1, 7]]
    assert Reading(path, reader=CONSENSUS).opinion.verdict == "abnormal"
    dock.opinion.reader.activated.emit(0)
    assert dock.opinion.reader.findData("B") > 0


@pytest.mark.parametrize("verdict", ["normal", "review", "abnormal"])
@pytest.mark.parametrize("cpel", ["normal", "abnormal"])
def test_cpel_never_seems_to_contradict_the_verdict(wait, verdict, cpel):
    from napari_hcrf.gui.panels.verdict import _cpel

    words = _cpel(Summary(verdict=verdict, reason="", cpel=cpel))
    assert "normal" not in words
    assert {"normal": "carcinoma", "abnormal": "benign", "review": "vote for"}[verdict] not in words


def test_one_key_clears_a_slide_but_not_against_the_model_or_my_own_tumour(hand):
    concluding, review, went_on = hand.dock.session.concluding, hand.dock.current.review, []
    concluding.next_wanted.connect(lambda: went_on.append(True))
    hand.key("c")
    assert (review.opinion.verdict, went_on) == (None, [])
    for key in "nac":
        hand.key(key)
    assert (review.opinion.verdict, went_on) == (None, [])
    hand.click(hand.dock.toolbar.undo)
    hand.key("c")
    assert (review.opinion.verdict, hand.marks(*FOCI), went_on) == ("normal", [2, 2, 2], [True])
    hand.key("m")
    assert review.opinion.verdict == "abnormal"
