"""Classifying from the window's side, with the real process that runs the networks."""

import gc
import pickle
import shutil
import subprocess
import sys
import weakref

import numpy as np
import psutil
import pytest

from napari_hcrf import classify
from napari_hcrf.engine.worker.client import _opener
from napari_hcrf.geometry import Box
from napari_hcrf.gui.panels.verdict import describe
from napari_hcrf.review.known import Known
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.synthetic import synthetic_slide, write_synthetic
from napari_hcrf.store.region import Region
from napari_hcrf.store.result import Result
from napari_hcrf_training.evaluation.changes import blurred

LONG = (6000, 6000)


def headline(session):
    return describe(session.current.review, session.navigator.measures, session.current.running).headline


def test_the_window_never_loads_torch_and_the_networks_never_load_qt():
    for module, unwanted in (("gui.launch", "torch"), ("engine.worker.process", "qtpy")):
        check = f"import sys, napari_hcrf.{module}; sys.exit({unwanted!r} in sys.modules)"
        assert subprocess.run([sys.executable, "-c", check]).returncode == 0, module


def test_a_run_survives_a_second_click_a_cancel_a_switch_and_a_crash(new_session, wait, settle, tiny_model):
    slide, other = synthetic_slide(LONG, mpp=3), synthetic_slide((600, 800), mpp=3, cancer=False)
    session, settings = new_session(slide), Settings(model=tiny_model)
    current, classifier = session.current, session.current.classifier

    def run_a_little():
        current.classify(settings)
        job = classifier.job
        current.classify(settings)
        assert classifier.job is job
        wait(lambda: classifier.progress and classifier.progress.tile)
        assert headline(session) == "Classifying…"
        return classifier.progress

    first = run_a_little()
    process = classifier.inference.process
    classifier.stop()
    assert headline(session) == "Not finished: no verdict"

    assert run_a_little().done > first.done
    assert classifier.inference.process is process
    current.slides.open(other)
    settle(session)
    assert (classifier.job, headline(session)) == (None, "Not classified yet")
    assert not current.overlays.layers["Probability"].data.any()
    assert (current.overlays.drawing.known == Known.NOT_ANALYSED).all()

    current.slides.open(slide)
    run_a_little()
    current.viewer.layers["Attention"].paint((10, 10), 1)
    current.viewer.layers.remove("Probability")
    process.kill()
    wait(lambda: current.message[1])
    assert "stopped unexpectedly" in current.message[0]
    assert headline(session) == "Not finished: no verdict"
    settle(session)
    assert len(current.review.editor.corrections.history()) == 1

    run_a_little()
    process = classifier.inference.process
    current.viewer.layers.remove(slide.name)
    settle(session)
    assert (classifier.job, len(current.viewer.layers)) == (None, 0)
    session.close()
    assert process.poll() is not None


def test_any_layer_and_a_worklist_give_what_the_command_gives(
    new_session, wait, settle, tiny_model, tmp_path
):
    session, settings = new_session(), Settings(model=tiny_model)
    current, worklist = session.current, session.worklist
    pixels = synthetic_slide((500, 700), mpp=3).read(Box(0, 0, 500, 700))
    current.viewer.add_image(pixels)
    settle(session)
    current.classify(Settings(model=tiny_model, mpp=3), current.view_region())
    wait(lambda: not current.running)
    assert headline(session).startswith("Model, in this region only: ")
    current.classify(Settings(model=tiny_model, mpp=3))
    wait(lambda: not current.running)
    expected = classify(pixels, 3, model=tiny_model, out=tmp_path / "elsewhere")
    assert current.review.summary == expected.summary
    settle(session)
    assert session.navigator.measures.reader.tumour_area_mm2 == pytest.approx(expected.tumour_area_mm2)

    paths = [tmp_path / name / "case.tif" for name in "abc"]
    for path in paths:
        path.parent.mkdir()
    write_synthetic(paths[0], (500, 700), mpp=3, cancer=False)
    write_synthetic(paths[1], (500, 700), mpp=3)
    paths[2].write_bytes(b"not a slide")
    worklist.show(paths, settings)
    wait(lambda: not worklist.busy)
    benign, cancer, broken = worklist.rows.values()
    assert benign.status.summary.score < cancer.status.summary.score
    assert benign.status.result.path != cancer.status.result.path
    assert "case.tif" in broken.failure

    worklist.open(paths[1])
    wait(lambda: current.review.slide.path == paths[1])
    assert current.review.summary == cancer.status.summary
    current.change_opinion(verdict="normal")
    wait(lambda: cancer.status.own_verdict == "normal")
    assert Result(cancer.status.result.path).current_run().summary() == current.review.summary

    current.slides.open(open_slide(shutil.copy(paths[1], tmp_path / "renamed.tif")))
    assert current.review.opinion.verdict == "normal"


def test_the_networks_end_when_the_window_is_killed():
    window = (
        "import os; from napari_hcrf.engine.worker.client import Inference, Settings;"
        "it = Inference(print, print, print); it.warm(Settings())\n"
        "print(it.process.pid, flush=True); os._exit(0)"
    )
    number = int(subprocess.run([sys.executable, "-c", window], capture_output=True, timeout=120).stdout)
    # Its standard error is the window's, so `run` returns only once it has gone.
    assert not psutil.pid_exists(number) or psutil.Process(number).wait(30) is None


def test_fifty_slides_leave_nothing_behind(new_session, settle, store_run, tmp_path):
    session, process, seen = new_session(), psutil.Process(), []
    path = write_synthetic(tmp_path / "slide.tif", (256, 256))
    with open_slide(path) as slide:
        store_run(slide, np.full((64, 64), 0.8), 4)
    for number in range(50):
        session.current.slides.open(open_slide(path))
        settle(session)
        review = session.current.review
        seen += map(
            weakref.ref, (review, review.slide, review.predictions, review.editor, session.current.view.image)
        )
        if number % 10 == 9:
            session.current.viewer.layers.clear()
            settle(session)
        if number == 9:
            threads = process.num_threads()
    del review, slide
    gc.collect()
    assert len([alive for alive in seen if alive() is not None]) <= 1  # the last editor
    assert not [file for file in process.open_files() if str(tmp_path) in file.path]
    assert process.num_threads() <= threads + 4


def test_a_layers_pixels_are_lent_to_the_networks_not_copied():
    slide = slide_from_array(np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8))
    assert len(pickle.dumps(_opener(slide))) < 10_000


def test_the_papers_backbones_load_in_a_process_that_has_a_window(wait):
    script = (
        "import napari; viewer = napari.Viewer(); viewer.screenshot()\n"
        "from napari_hcrf.models.kinds.patch.backbones import frozen_backbone\n"
        "print(type(frozen_backbone('resnet18')).__name__); viewer.close()"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "ResNet"


def test_the_dock_does_not_offer_the_commands_size_for_a_slide_that_states_its_own(new_session):
    for stated, offered in (((2.0, 2.0), None), (None, 0.5)):
        current = new_session(
            slide_from_array(np.full((64, 64, 3), offered is None, np.uint8), spacing_um=stated)
        ).current
        current.settings = Settings(mpp=0.5)
        assert current.given_scale().given_mpp == offered


def test_tissue_that_was_not_judged_is_named_and_shown(new_session, wait, settle, tiny_model):
    pixels = synthetic_slide((900, 1200), cancer=False).read(Box.of((900, 1200)))
    pixels[300:700, 400:800] = blurred(pixels[300:700, 400:800], 5)
    session = new_session(slide_from_array(pixels, spacing_um=(1.0, 1.0)))
    session.current.classify(Settings(model=tiny_model))
    wait(lambda: session.current.review.summary)
    settle(session)
    words = describe(session.current.review, session.navigator.measures, False)
    assert "out of focus" in words.reason and "Not judged" in words.figures
    layer, to_world = session.current.viewer.layers["Not judged"], session.current.view.to_world
    assert [bool(layer.get_value(to_world(at), world=True)) for at in ((500, 600), (150, 600))] == [
        True,
        False,
    ]


def test_a_cancelled_run_of_another_kind_brings_the_finished_verdict_back(
    new_session, wait, settle, store_run, tiny_model
):
    from napari_hcrf.gui.panels.runs import RunBox

    slide = synthetic_slide(LONG, mpp=3)
    store_run(slide, np.zeros((1500, 1500)), 4)
    session = new_session(slide)
    current, runs = session.current, RunBox(session.current)
    current.classify(Settings(model=tiny_model))
    wait(lambda: current.classifier.progress and current.classifier.progress.tile)
    assert current.review.run.provenance.model == "tiny"
    current.classifier.stop()
    settle(session)
    assert (headline(session), current.review.run.key) == ("Model: Carcinoma detected", "run")

    current.classify(Settings(model=tiny_model), Region.of(Box(2500, 2500, 2800, 2800)))
    wait(lambda: not current.running)
    assert headline(session).startswith("Model, in this region only")
    assert (runs.count(), Result(current.review.result.path).current_run().key) == (2, "run")
    runs.activated.emit(runs.findData("run"))
    assert headline(session) == "Model: Carcinoma detected"
    runs.deleteLater()
