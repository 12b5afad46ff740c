"""The worklist: its queue and its lines without a window, then its panel in a real one."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.last_review import last_review
from napari_hcrf.review.results import SlideStatus
from napari_hcrf.review.selection import select
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.opinion import change_opinion, load_opinion
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark

A1, A2, B1, LONE = "S26-1234-A1.tif", "S26-1234-A2.tif", "S26-2000-B1.tif", "c &amp; d.tif"


@pytest.fixture
def folder(tmp_path, store_run):
    """Four classified slides, in three cases."""
    (tmp_path / "slides").mkdir()
    for seed, (name, score) in enumerate({A1: 0.2, A2: 0.9, B1: 0.3, LONE: 0.5}.items()):
        with open_slide(write_synthetic(tmp_path / "slides" / name, (256, 256), seed=seed)) as slide:
            store_run(slide, np.full((64, 64), 0.01), 4, score=score)
    return tmp_path / "slides"


@pytest.fixture
def listed(new_session, wait, monkeypatch):
    """Lists slides in a session whose jobs only wait, and gives its worklist and lines."""
    from napari_hcrf.gui.panels.slide_lines import SlideLines

    def listed(paths, settings=None):
        worklist = new_session().worklist
        classifier = worklist.current.classifier
        monkeypatch.setattr(classifier, "run_later", classifier.waiting.extend)
        lines = SlideLines(worklist, worklist)
        worklist.show(paths, settings or Settings())
        wait(lambda: not any(row.due for row in worklist.rows.values()))
        lines.catch_up()
        return worklist, lines

    return listed


def names(lines):
    lines.catch_up()
    return [line.name for line in lines.lines]


def test_a_given_size_serves_only_slides_that_have_none(listed, folder):
    for shade, name in enumerate(("new.png", "sized.png")):
        Image.new("RGB", (64, 64), (200, shade, 200)).save(folder / name)
    with open_slide(folder / "sized.png") as slide:
        Result.for_slide(Settings().store, slide.scaled(Settings(mpp=2)))
    paths, given = [folder / name for name in (A1, "new.png", "sized.png")], Settings(mpp=0.5)
    worklist, _ = listed(paths, given)

    def sizes():
        return [row.job.settings.given_mpp for row in worklist.rows.values()]

    worklist.classify_all(given)
    assert sizes() == [None, 0.5, 2]
    worklist.classify_all(Settings(), given)
    assert sizes() == [None, 0.5, 2]
    worklist.classify_all(replace(given, force_mpp=True))
    assert sizes() == [0.5] * 3


def test_a_slide_that_has_lost_tiles_is_queued_again(listed, folder):
    shutil.rmtree(next(Settings().store.glob("S26-2000*/runs/*/maps/c")))
    worklist, _ = listed(sorted(folder.iterdir()))
    assert [row.path.name for row in worklist.rows.values() if row.job] == [B1]


def test_the_lines_follow_the_reader_and_can_withhold_the_model(listed, folder, wait):
    change_opinion(next(Settings().store.glob("S26-1234-A1*")), "Second", verdict="normal")
    worklist, lines = listed(sorted(folder.iterdir()))
    assert names(lines) == ["S26-1234", A2, A1, LONE, "S26-2000", B1]
    assert lines.lines[1].detail == "Score 0.90 · run"
    assert not any(line.reader.words for line in lines.lines)
    worklist.current.set_reader("Second")
    wait(lambda: not worklist.busy and names(lines))
    assert [line.reader.words for line in lines.lines[:3]] == ["Incomplete", "", "No carcinoma"]

    worklist.current.set_blind("all")
    assert names(lines) == ["S26-1234", A1, A2, LONE, "S26-2000", B1]
    hidden = lines.lines[2]
    assert (hidden.model, hidden.detail, hidden.hint) == (("Hidden", None), "", "")
    assert lines.lines[4].model.verdict == "incomplete"
    for text, state in (("", "Model: carcinoma"), ("", "We disagree"), ("score", "All slides")):
        lines.arrange(text, state, by_score=True)
        assert names(lines) == ["S26-1234", A1]
    worklist.current.set_reader("Third")
    assert names(lines) == []


def test_a_change_costs_its_own_case_and_leaves_the_lines_as_if_made_anew(listed, monkeypatch):
    from napari_hcrf.gui.panels.slide_lines import SlideLines

    worklist, lines = listed([Path(f"/none/S26-{1000 + n // 3}-A{n}.tif") for n in range(60)])
    assert {line.model.words for line in lines.lines} == {"Incomplete", "Failed"}
    lines.arrange("", "Not read by me", by_score=True)
    asked, view, chance = [], worklist.model_view, random.Random(0)
    monkeypatch.setattr(worklist, "model_view", lambda row: asked.append(row) or view(row))
    for row in chance.choices(list(worklist.rows.values()), k=200):
        summary = Summary(verdict="normal", reason="nothing-found", score=chance.randrange(4) / 4)
        row.failure, row.status = "", SlideStatus(None, summary, chance.choice([None, "normal"]))
        worklist.row_changed.emit(row)
        lines.catch_up()
    assert len(asked) == 200 * 3
    anew = SlideLines(worklist, worklist)
    anew.arrange("", "Not read by me", by_score=True)
    assert lines.lines == anew.lines


def test_the_panel_opens_filters_and_regroups(viewer, folder, wait, monkeypatch):
    from qtpy.QtCore import Qt
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QInputDialog

    from napari_hcrf.gui import private

    for folded in private.layer_docks(viewer):
        folded.hide()
    (folder / "later").mkdir()
    (folder / "later" / "S26-2000-B2.kfb").write_bytes(b"unread")
    _, dock = viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
    panel, current, worklist = dock.slides, dock.current, dock.session.worklist
    monkeypatch.setattr(current.classifier.inference, "warm", lambda settings: None)
    table, lines = panel.table, panel.lines

    def click(name, keys=Qt.KeyboardModifier.NoModifier):
        place = table.visualRect(lines.index(names(lines).index(name)))
        QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, keys, place.center())

    def shows(name):
        wait(lambda: current.review and current.review.slide.name == name and not worklist.busy, 20)

    panel.open_folder(folder)
    wait(lambda: not worklist.busy and all(table.thumbnails.pictures.get(path) for path in worklist.rows), 20)
    assert panel.skipped.text() == "Skipped 1 subfolder."
    assert panel.width() <= 300
    click(A1)
    shows(A1)
    dock.opinion.choices["normal"].click()
    QTest.keyClicks(dock.opinion.note, "reactive")
    wait(lambda: lines.lines[2].reader.words == "No carcinoma")
    current.flush()
    opinion = load_opinion(current.review.result.path)
    assert (opinion.verdict, opinion.note) == ("normal", "reactive")
    assert dock.verdict.headline.value == "Model: Carcinoma detected"
    for name in (A2, LONE, B1, A2):  # A2 lies above A1, but is of its case.
        dock.session.tools.take_up("erase", Mark.TUMOUR)
        dock.next.click()
        shows(name)
        assert viewer.layers["Attention"].mode == "pan_zoom"

    click(LONE, Qt.KeyboardModifier.ControlModifier)
    panel.order.setCurrentText("By name")
    assert {line.name for line in table.chosen()} == {A2, LONE}
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("New", True))
    panel.cases_menu.move_action.trigger()
    assert names(lines) == ["New", LONE, A2, "S26-1234", A1, "S26-2000", B1]
    assert current.review.slide.name == A2

    panel.subfolders.click()
    wait(lambda: not worklist.busy)
    QTest.keyClicks(panel.search, "2000 kfb")
    assert names(lines) == ["S26-2000", "S26-2000-B2.kfb"]
    assert lines.lines[1].model.words == "Failed"


def test_the_last_folder_slide_and_model_are_offered(viewer, folder, wait, tiny_model, monkeypatch):
    from napari_hcrf.engine.worker.client import Inference
    from napari_hcrf.gui.launch import open_in_viewer
    from napari_hcrf.gui.panels.welcome import Welcome
    from napari_hcrf.review.last_review import LastReview

    monkeypatch.setattr(Inference, "warm", lambda *_: None)
    last = LastReview(paths=(str(folder),), slide=str(folder / B1), model=tiny_model)
    dock = open_in_viewer(select([], Settings().store), Settings(), viewer, last=last)
    welcome = dock.native.window().findChild(Welcome)
    assert B1 in welcome.words.text()
    assert dock.current.review is None
    welcome.continue_button.click()
    wait(lambda: dock.current.review and not dock.session.worklist.busy)
    assert (len(dock.session.worklist.rows), welcome.isVisible()) == (4, False)
    assert last_review() == last
    dock.use_model("paper")
    assert last_review().model == "paper"
