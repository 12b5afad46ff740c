"""The real window: OpenGL pictures, and Qt's own mouse and key events."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_hcrf
from napari_hcrf.geometry import Box
from napari_hcrf.review.selection import select
from napari_hcrf.settings import Settings
from napari_hcrf.slides import formats
from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.stamps import Mark


def dock_of(viewer):
    return viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")[1]


@pytest.fixture
def cold(monkeypatch):
    """For tests that classify nothing."""
    monkeypatch.setattr("napari_hcrf.engine.worker.client.Inference.warm", lambda *_: None)


def test_the_manifest_is_valid_and_lists_classify_first(wait):
    from npe2 import PluginManifest

    manifest = PluginManifest.from_file(Path(napari_hcrf.__file__).with_name("napari.yaml"))
    manifest.validate_imports()
    assert manifest.contributions.widgets[0].display_name == "Classify"
    assert set(manifest.contributions.readers[0].filename_patterns) == {f"*{end}" for end in formats.SUFFIXES}


def test_layers_sit_on_the_tissue_at_every_zoom(viewer, cold, store_run, settle, look_at):
    shape, step = (3001, 4003), 3.7
    rows, columns = (((np.arange(size) + 0.5) / step).astype(int) for size in shape)
    grid = np.zeros((rows[-1] + 2, columns[-1] + 1))[: int(np.ceil(shape[0] / step))]
    grid[500:700, 700:1000] = 0.95
    square = grid[rows][:, columns] > 0
    pixels = np.repeat(np.where(square, np.uint8(0), np.uint8(255))[..., None], 3, axis=2)
    slide = slide_from_array(pixels, "square", (0.5, 0.5))
    store_run(slide, grid, step)
    session, box = dock_of(viewer).session, Box.around(square)
    settle(session)
    dock_of(viewer).chrome.sheet.hide()  # napari's screenshots do not hold its lines
    session.current.slides.open(slide)
    image = viewer.layers["square"]
    session.current.overlays.set_heat("Heat always")

    def picture(name):
        for layer in viewer.layers:
            layer.visible = layer.name in (name, "square")
        viewer.screenshot(flash=False)  # napari picks a pyramid's level after it has drawn
        settle(session)
        return viewer.screenshot(flash=False)[..., :3].astype(int)

    viewer.canvas.overlays.scale_bar.visible = False
    viewer.canvas.background_color_override = "white"
    for zoom, corner, moved in (
        (0.1, box[:2], False),
        (0.1, box[2:], False),
        (1, box[2:], False),
        (3, box[:2], False),
        (9, box[:2], False),
        (0.3, box[2:], True),
    ):
        if moved:
            image.translate, image.scale, image.rotate = (300, -200), (0.5, 0.6), 90
        look_at(session, corner, zoom)
        bare = picture("square")
        tissue = Box.around(bare[..., 0] < 128)
        assert tissue.area > 1000
        for name in ("Probability", "Attention"):
            tinted = Box.around(np.abs(picture(name) - bare).max(axis=2) > 8)
            assert np.abs(np.subtract(tinted, tissue)).max() <= 1, (zoom, name, tinted, tissue)


def test_mouse_and_keys_edit_and_review(viewer, cold, store_run, settle, look_at, wait):
    from qtpy.QtCore import QPoint, Qt
    from qtpy.QtTest import QTest

    slide = synthetic_slide((1200, 1600))
    grid = np.zeros((300, 400))
    grid[50:100, 50:100], grid[200:250, 300:350] = 0.9, 0.7
    store_run(slide, grid, 4, tissue=np.ones(grid.shape))
    dock = dock_of(viewer)
    session, current = dock.session, dock.current
    current.slides.open(slide)
    canvas, left = viewer.window._qt_viewer.canvas.native, Qt.MouseButton.LeftButton

    def press(key, modifier=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(canvas, key, modifier)
        settle(session)

    def drag():
        QTest.mousePress(canvas, left, pos=canvas.rect().center() - QPoint(40, 0))
        for across in (-20, 0, 20, 40):
            QTest.mouseMove(canvas, canvas.rect().center() + QPoint(across, 0))
            QTest.qWait(30)
        QTest.mouseRelease(canvas, left, pos=canvas.rect().center() + QPoint(40, 0))
        settle(session)

    def mark(row, column):
        return current.review.editor.corrections.marks(Box(row, column, row + 1, column + 1)).item()

    look_at(session, (600, 800), 1)
    QTest.mouseClick(dock.toolbar.tools["paint"], left)
    viewer.scene.camera.center = (1100, 100)  # and no time for the layer to follow
    drag()
    assert [mark(1100, column) for column in (30, 70, 100, 130, 170)] == [0, 1, 1, 1, 0]
    assert dock.status.saved.text() == "✓ Saved"

    look_at(session, (300, 300), 2)
    press("e")
    drag()
    assert mark(300, 300) == Mark.BENIGN
    look_at(session, (900, 900), 0.5)
    press("z", Qt.KeyboardModifier.ControlModifier)
    assert (mark(300, 300), mark(1100, 100)) == (Mark.NONE, Mark.TUMOUR)
    press("z", Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
    assert mark(300, 300) == Mark.BENIGN

    for key in "nar":
        press(key)
    assert (mark(210, 210), mark(300, 300), mark(900, 1300)) == (Mark.TUMOUR, Mark.BENIGN, Mark.BENIGN)
    assert dock.foci.tally.text() == "Foci: 2 of 2 reviewed"
    assert "With my changes" in dock.opinion.figures.text()
    press("h")
    assert [layer.visible for layer in viewer.layers] == [True, False, False]
    press("h")
    assert all(layer.visible for layer in viewer.layers)

    # Painting is still saved once the dock has been closed.
    viewer.window.remove_dock_widget(dock.native)
    look_at(session, (600, 800), 1)
    press("p")
    press("x")
    drag()
    assert mark(600, 800) == Mark.BENIGN
    assert dock_of(viewer).history.count() == 5


def test_an_image_with_no_pixel_size_is_asked_for_it(viewer, tiny_model, tmp_path, wait, settle):
    from napari_hcrf.gui.launch import open_in_viewer
    from napari_hcrf.gui.panels.pixel_size import MAGNIFICATION

    path = tmp_path / "field.png"
    Image.fromarray(synthetic_slide((600, 800), mpp=2.3).read(Box(0, 0, 600, 800))).save(path)
    settings = Settings(model=tiny_model)
    dock = open_in_viewer(select([path], settings.store), settings, viewer)
    current = dock.current
    for typed, answer in (("", "pixel size"), ("big", "not a pixel size"), ("0", "must be")):
        dock.pixel_size.number.value = typed
        dock.call_button.native.click()
        assert answer in dock.status.message.text()
        assert current.classifier.job is None

    dock.pixel_size.number.value, dock.pixel_size.unit.value = "4", MAGNIFICATION
    dock.area.value = "Drawn shapes"
    viewer.layers["Areas"].add_ellipses([[(100, 100), (100, 700), (500, 700), (500, 100)]])
    dock.call_button.native.click()
    assert not dock.call_button.enabled
    wait(lambda: dock.call_button.enabled)
    assert dock.verdict.headline.value.startswith("Model, in this region only")
    assert "2.3 µm/px" in dock.verdict.figures.value
    corners = np.array(current.review.request.region.polygons[0])
    assert (*corners.min(axis=0), *corners.max(axis=0)) == pytest.approx((100.5, 100.5, 500.5, 700.5))

    current.slides.open(slide_from_array(np.zeros((64, 64, 3), np.uint8)))
    assert dock.pixel_size.number.value == ""
    assert "Areas" not in viewer.layers
    current.slides.open(open_slide(path))
    settle(dock.session)
    assert (dock.pixel_size.number.value, dock.pixel_size.unit.value) == ("4", MAGNIFICATION)
    assert dock.verdict.headline.value.startswith("Model, in this region only")
    assert dock.native.minimumSizeHint().height() < 680
    assert dock.native.minimumSizeHint().width() < 400
