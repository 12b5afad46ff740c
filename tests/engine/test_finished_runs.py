"""A finished verdict stays until another is finished, and what is lost of it is noticed."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import napari_hcrf
from napari_hcrf.cli import app
from napari_hcrf.engine import analysis
from napari_hcrf.errors import HcrfError, ResultError
from napari_hcrf.exchange.export import export
from napari_hcrf.geometry import Box
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.region import Region
from napari_hcrf.store.result import Result


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("finished")
    slide = write_synthetic(folder / "slide.tif", (900, 1200), 1.8)
    found = napari_hcrf.classify(slide, model=tiny_model, tile_cells=4, out=folder / "store")
    export(found.path, "mask", folder / "mask.png")
    return slide, found, np.array(Image.open(folder / "mask.png"))


@pytest.fixture
def result(finished, tmp_path):
    return shutil.copytree(finished[1].path, tmp_path / "store" / finished[1].path.name)


@pytest.fixture
def classify(finished, result, tiny_model):
    usual = {"model": tiny_model, "tile_cells": 4, "out": result.parent}
    return lambda **options: napari_hcrf.classify(finished[0], **usual | options)


def cancel(progress):
    if progress.tile:
        raise KeyboardInterrupt


def test_a_cancelled_or_regional_run_hides_no_verdict(finished, result, classify):
    other, region = {"mpp": 1.5, "force_mpp": True}, Region.of(Box(0, 0, 500, 500))
    with pytest.raises(KeyboardInterrupt):
        classify(on_progress=cancel, **other)
    classify(region=region, **other)
    reading = Reading(result)
    assert (reading.summary, reading.record.spacing_um) == (finished[1].summary, pytest.approx((1.8, 1.8)))
    assert classify(**other).summary == Reading(result).summary != finished[1].summary


def test_a_refused_command_changes_nothing(result, classify, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_hcrf.slides.tissue.finding.MAX_AREA_MM2", 10)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    for out in (result.parent, tmp_path / "new"):
        with pytest.raises(HcrfError, match="the limit is"):
            classify(mpp=4.6, force_mpp=True, out=out)
    assert contents() == before


def test_a_run_by_an_earlier_release_can_be_chosen_again(finished, result, classify, monkeypatch):
    monkeypatch.setattr(analysis, "__version__", "99.0")
    newer, older = classify(mpp=1.5, force_mpp=True).run_path.name, finished[1].run_path.name
    listed = CliRunner().invoke(app, ["runs", str(result)]).stdout.splitlines()
    assert [line[:18] for line in listed] == [f"  {older}", f"* {newer}"]
    assert CliRunner().invoke(app, ["runs", str(result), "--choose", older[:6]]).exit_code == 0
    assert (Reading(result).summary, Result(result).record.spacing_um) == (
        finished[1].summary,
        pytest.approx((1.8, 1.8)),
    )


def lose(run, what):
    chunk = max(run.glob("maps/c/*/*/*"), key=lambda path: path.stat().st_size).relative_to(run / "maps")
    if what == "array":
        shutil.rmtree(run / "maps")
    elif what == "cut":
        (run / "cells" / chunk).write_bytes(b"short")
    else:
        for name in what.split():
            (run / name / chunk).unlink()


@pytest.mark.parametrize("what", ["maps", "maps cells potentials", "array", "cells", "potentials", "cut"])
def test_lost_chunks_are_computed_again(finished, result, classify, what):
    (run,) = result.glob("runs/*")
    lose(run, what)
    redone = []
    again = classify(on_progress=lambda now: now.tile and redone.append(now.tile))
    assert len(redone) == (len(again.run.record.tiles) if what == "array" else 1)
    assert again.summary == finished[1].summary and again.run.is_intact
    np.testing.assert_array_equal(again.probability, finished[1].probability)


@pytest.mark.parametrize("lists_tiles", [True, False])
@pytest.mark.parametrize("what", ["maps", "maps cells potentials", "array"])
def test_lost_chunks_are_never_read_as_no_tumour(finished, result, tmp_path, what, lists_tiles):
    (run,), (_, found, whole) = result.glob("runs/*"), finished
    if not lists_tiles:
        record = json.loads((run / "run.json").read_text())
        del record["tiles"]
        (run / "run.json").write_text(json.dumps(record | {"format_version": 2}))
    assert not Reading(result).run.lost_tiles
    lose(run, what)
    assert "missing" in export(result, "mask", tmp_path / "mask.png")
    mask = np.array(Image.open(tmp_path / "mask.png"))
    assert set(np.unique(mask[mask != whole])) == {128} and (mask[whole == 255] == 128).any()
    assert Reading(result).summary == found.summary and not Reading(result).has_model_figures
    with pytest.raises(ResultError, match="missing"):
        _ = napari_hcrf.Classification(result, run, found.summary, 0).attention
