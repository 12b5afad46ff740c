import numpy as np
import pytest
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog

from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.geometry import Box, near_edges
from napari_hcrf.gui import private
from napari_hcrf.gui.layers.drafts import MY_EDIT, OLD_MASK
from napari_hcrf.review.known import Known
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide
from napari_hcrf.store.stamps import Mark, Stamp

SHAPE = 256, 256
WHOLE = Box.of(SHAPE)
MASKS = {"near": focus_box(SHAPE), "far": Box(0, 0, 30, 30), "wide": WHOLE.grow(-20)}


@pytest.fixture
def dataset(tmp_path):
    folder = tmp_path / "set"
    folder.mkdir()
    for seed, (name, box) in enumerate(MASKS.items()):
        mask = np.zeros(SHAPE, np.uint8)
        mask[box.slices] = 255
        Image.fromarray(mask).save(folder / f"{name}-mask.png")
        Image.fromarray(synthetic_slide(SHAPE, 3.68, seed).read(WHOLE)).save(folder / f"{name}.png")
    rows = "".join(f"{name}.png,{name}-mask.png,abnormal,3.68\n" for name in MASKS)
    (folder / "index.csv").write_text(f"image,mask,label,mpp\n{rows}")
    return folder


def test_a_data_set_is_relabelled_with_one_key_an_image(
    viewer, dataset, tiny_model, tmp_path, wait, settle, monkeypatch
):
    _, dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
    current, relabelling, out = dock.current, dock.session.relabelling, tmp_path / "out"
    current.settings = Settings(model=tiny_model)
    dock.use_model(tiny_model)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(out))

    def press(key):
        QTest.keyClick(private.canvas_widget(viewer), key)
        wait(lambda: not relabelling.busy)
        settle(dock.session)

    def written(name):
        return np.asarray(Image.open(out / f"{name}-mask.png")) == 255

    dock.slides.open_folder(dataset)
    wait(lambda: relabelling.shown)
    settle(dock.session)
    order = [line.name for line in relabelling.lines]
    assert order == ["far.png", "wide.png", "near.png"] and dock.chrome.relabel.isVisible()
    assert current.overlays.layers[OLD_MASK].data[29, :30].all()
    assert not current.review.editor.corrections.boxes()
    attention = current.overlays.drawing.calls == Known.MODEL_TUMOUR
    press("b")
    attention[MASKS["far"].slices] = True
    assert np.array_equal(written("far"), attention) and relabelling.shown.name == "wide.png"

    erased = Stamp(0, 0, 128, np.uint8([[Mark.BENIGN]]))
    current.edit(lambda review: review.editor.add("erase", [erased]))
    settle(dock.session)
    hatched = current.overlays.layers[MY_EDIT].data > 0
    press("d")
    rows, columns = np.indices(SHAPE)
    assert np.array_equal(
        hatched, written("wide") & (((rows - columns) % 7 == 0) | near_edges(written("wide"), 1))
    )
    assert written("wide").sum() == MASKS["wide"].area - 108**2

    press(",")
    press("k")
    assert written("wide").sum() == MASKS["wide"].area and relabelling.shown.name == "near.png"
    assert [line.name for line in relabelling.lines] == order
    assert dock.chrome.relabel.tally.text() == "2 of 3 decided."

    dock.slides.open_folder(dataset)
    wait(lambda: relabelling.shown)
    assert relabelling.shown.name == "near.png"
    dock.slides.open_folder(tmp_path / "home")
    press("k")
    assert OLD_MASK not in current.overlays.layers and not dock.chrome.relabel.isVisible()
    assert "near.png" not in (out / "relabelled.csv").read_text(encoding="utf-8")


def test_the_model_is_not_taken_before_it_has_finished(new_session, dataset, tmp_path, wait, monkeypatch):
    session = new_session()
    monkeypatch.setattr(session.current.classifier.inference, "run", lambda job: None)
    relabelling = session.relabelling
    relabelling.show(Output(Source(dataset, Settings()), tmp_path / "out"))
    relabelling.next()
    wait(lambda: relabelling.shown)
    for attempt in (lambda: relabelling.choose("model"), lambda: relabelling.start_from("both")):
        session.current.say("")
        attempt()
        assert session.current.message[0] == "The model has not finished this image."
    assert (relabelling.choice_of(relabelling.lines[0]), relabelling.start) == ("undecided", "old")
