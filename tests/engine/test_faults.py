"""Each fault gives a sentence, and leaves the work that was done."""

import errno
import json

import pytest

import napari_hcrf
from napari_hcrf.errors import ResultError, SlideError
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.result import Result


@pytest.fixture
def classify(tmp_path, tiny_model):
    slide = write_synthetic(tmp_path / "slide.tif", (900, 1200), 1.8)
    return lambda **options: napari_hcrf.classify(slide, **{"model": tiny_model, "tile_cells": 2} | options)


def test_a_full_disk(classify, monkeypatch):
    reports = []

    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(progress):
        reports.append(progress)
        if progress.done == 5:
            patch.setattr("pathlib.Path.replace", no_space)

    with monkeypatch.context() as patch, pytest.raises(ResultError, match="No space left"):
        classify(on_progress=fill)
    assert Result(reports[0].result).current_run().summary() is None
    reports.clear()
    assert classify(on_progress=reports.append).verdict == "abnormal"
    assert reports[0].done >= 5


def test_a_store_that_cannot_be_made(classify, tmp_path):
    with pytest.raises(ResultError, match="Cannot write to"):
        classify(out=tmp_path / "slide.tif" / "results")


def test_a_slide_that_changes_mid_run(classify, tmp_path):
    reports = []

    def change(progress):
        reports.append(progress)
        if progress.done == 2:
            with (tmp_path / "slide.tif").open("ab") as file:
                file.write(b"more")

    with pytest.raises(SlideError, match="changed"):
        classify(on_progress=change)
    assert Result(reports[0].result).current_run().summary() is None


@pytest.mark.parametrize("name", ["result.json", "runs/*/run.json"])
def test_newer_and_damaged_records(classify, name):
    path = next(classify().path.glob(name))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(ResultError, match="newer napari-hcrf"):
        classify()
    path.write_text("{")
    with pytest.raises(ResultError, match="damaged"):
        classify()
    assert path.read_text() == "{"


def test_a_damaged_tile(classify):
    found = classify()
    chunk = max(found.run_path.glob("maps/c/*/*/*"), key=lambda path: path.stat().st_size)
    chunk.write_bytes(chunk.read_bytes()[:-20])
    with pytest.raises(ResultError, match="damaged"):
        _ = found.attention
