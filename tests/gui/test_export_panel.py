import json
import threading

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_hcrf.geometry import Box
from napari_hcrf.gui.panels import export as export_panel
from napari_hcrf.gui.panels.asking import FileChooser
from napari_hcrf.gui.panels.export import IN_VIEW, TABLE, ExportPanel
from napari_hcrf.gui.panels.ground_truth import GroundTruthPanel
from napari_hcrf.gui.panels.import_dialog import ImportDialog
from napari_hcrf.slides.opening import slide_from_array
from napari_hcrf.store.stamps import Mark, Stamp


@pytest.fixture
def slide(store_run):
    """It is no file, and the model found the square from 100 to 200."""
    slide = slide_from_array(np.full((400, 600, 3), 200, np.uint8), "a.tif", (1.0, 1.0))
    probability = np.zeros((100, 150))
    probability[25:50, 25:50] = 0.8
    store_run(slide, probability, 4)
    return slide


@pytest.fixture
def session(new_session, slide):
    return new_session(slide)


@pytest.fixture
def panel(session):
    panel = ExportPanel(session, FileChooser())
    yield panel
    panel.native.deleteLater()


@pytest.fixture
def press(panel, wait, monkeypatch):
    """Press a button, choose a path in its dialog, and wait for the work."""

    def press(button, path):
        for dialog in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), "PNG (*.png)"))
        getattr(button, "native", button).click()
        wait(lambda: not panel.job.running)

    return press


def paint(session):
    session.current.review.editor.add("paint", [Stamp(0, 0, 10, np.full((1, 1), Mark.TUMOUR, np.uint8))])


def test_export_has_the_last_stroke_and_gains_a_suffix(session, panel, press, tmp_path):
    panel.product.value = "Mask"
    paint(session)
    press(panel.export_button, tmp_path / "case 1.2")
    assert np.count_nonzero(Image.open(tmp_path / "case 1.2.png")) == 100 * 100 + 10 * 10
    assert session.current.message == (
        "Wrote case 1.2.png. Not reviewed: 99% of the tissue, with 99.4% of the tumour.",
        False,
    )


def test_picture_of_the_view_and_table(session, panel, press, look_at, tmp_path):
    look_at(session, (150, 150), 0.2)
    panel.area.value = IN_VIEW
    press(panel.export_button, tmp_path / "view.png")
    assert Image.open(tmp_path / "view.png").getpixel((5, 5))[2] < 150  # tinted, as only the square is
    panel.product.value = TABLE
    press(panel.export_button, tmp_path / "t.csv")
    assert "a.tif,complete,abnormal" in (tmp_path / "t.csv").read_text(encoding="utf-8")


def test_import_asks_about_classes_and_then_feeds_a_data_set(session, panel, press, wait, tmp_path):
    truth = GroundTruthPanel(session, FileChooser())
    features = [
        {
            "geometry": shapely.box(at, at, at + 9, at + 9).__geo_interface__,
            "properties": {"classification": name},
        }
        for at, name in ((0, "Tumor"), (20, "G3"))
    ]
    (tmp_path / "a.json").write_text(json.dumps(features))
    press(truth.dataset_button, tmp_path / "set")
    assert "Nothing has been reviewed" in session.current.message[0]
    press(truth.import_button, tmp_path / "a.json")
    dialog = truth.findChild(ImportDialog)
    assert dialog.marks == {"Tumor": Mark.TUMOUR, "G3": None} and not dialog.take.isEnabled()
    dialog.skip_rest.click()
    assert dialog.marks["G3"] == Mark.NONE and dialog.take.isEnabled()
    dialog.ticks["Tumor", Mark.BENIGN].setCheckState(Qt.CheckState.Checked)
    dialog.ticks["G3", Mark.DYSPLASIA].setCheckState(Qt.CheckState.Checked)
    dialog.take.click()
    wait(lambda: not panel.job.running)
    marks = session.current.review.editor.corrections.marks(Box(0, 0, 30, 30))
    assert (marks[5, 5], marks[25, 25]) == (Mark.BENIGN, Mark.DYSPLASIA)
    press(truth.dataset_button, tmp_path / "set")
    assert session.current.message == ("Wrote 1 field to set.", False)


def test_cancel_writes_nothing(session, panel, wait, tmp_path, monkeypatch):
    go, export = threading.Event(), export_panel.write
    monkeypatch.setattr(export_panel, "write", lambda *a, **k: go.wait() and export(*a, **k))
    panel.export_to(tmp_path / "out" / "o.png")
    assert not panel.export_button.enabled
    panel.cancel.click()
    go.set()
    wait(lambda: panel.export_button.enabled)
    assert "Cancelled" in session.current.message[0] and not list(tmp_path.glob("out/*"))


def test_the_save_menu_writes_the_whole_result_and_leaves_other_layers_alone(viewer, slide, settle, tmp_path):
    from napari_hcrf.gui.session import session_of

    session = session_of(viewer)
    session.current.slides.open(slide)
    settle(session)
    paint(session)
    for name in ("m.png", "m.tif"):
        viewer.layers["Attention"].save(str(tmp_path / name), plugin="napari-hcrf")
        assert np.count_nonzero(Image.open(tmp_path / name)) == 100 * 100 + 10 * 10
    viewer.layers["Probability"].save(str(tmp_path / "p.ome.tif"))
    assert tifffile.imread(tmp_path / "p.ome.tif")[150, 150] == 204
    viewer.layers.save(str(tmp_path / "r.html"))
    assert "Carcinoma detected" in (tmp_path / "r.html").read_text(encoding="utf-8")
    viewer.add_labels(np.eye(3, dtype=np.uint8)).save(str(tmp_path / "own.ome.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "own.ome.tif"), np.eye(3))


def test_a_folder_of_only_my_marks(session, panel, press, tmp_path):
    paint(session)
    panel.product.value, panel.only_marks.value = "Mask", True
    press(panel.folder_button, tmp_path / "masks")
    assert np.bincount(np.ravel(Image.open(tmp_path / "masks/a.png")))[[128, 255]].tolist() == [239_900, 100]
    assert "1 of them have tissue that is not reviewed" in session.current.message[0]
