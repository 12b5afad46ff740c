"""Exports hold one reader's work as they meant it, and leave nothing of a patient behind."""

import csv
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from napari_hcrf.cli import app
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.formats import FORMATS
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark, Stamp


def test_each_readers_classes_reach_every_export_as_such(make_result, tmp_path):
    result = make_result()
    Corrections(result.path, "A").add(
        "paint", [Stamp(200, 200, 50, np.array([[Mark.DYSPLASIA, Mark.UNSURE]]))]
    )
    change_opinion(result.path, "A", verdict="abnormal", lauren="diffuse")
    change_opinion(result.path, "B", verdict="normal")

    def written(format, name, reader="A"):
        words = [
            "export",
            str(result.path),
            "--format",
            format,
            "--out",
            str(tmp_path / name),
            "--reader",
            reader,
        ]
        assert CliRunner().invoke(app, words).exit_code == 0
        return tmp_path / name

    for format in ("mask", "probability"):
        assert np.array(Image.open(written(format, "a.png")))[210, [210, 260]].tolist() == [96, 64]
    assert np.array(Image.open(written("mask", "b.png", "B")))[210, 210] == 255
    features = json.loads(written("geojson", "a.json").read_text())["features"]
    assert {"Dysplasia", "Unsure"} <= {
        feature["properties"]["classification"]["name"] for feature in features
    }
    assert "Carcinoma, diffuse type" in written("report", "a.html").read_text(encoding="utf-8")
    (row,) = csv.DictReader(written("csv", "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row[name] for name in ("pathologist", "pathologist_verdict", "other_readers")] == [
        "A",
        "abnormal",
        "B",
    ]
    assert float(row["dysplasia_area_mm2"]) == float(row["unsure_area_mm2"]) == 0.000625
    assert float(row["corrected_tumour_area_mm2"]) == pytest.approx(0.014375 - 2 * 0.000625)
    assert (row["fragments"], row["foci"], row["corrected_fragments_involved"]) == ("1", "1", "1")


@pytest.mark.parametrize("opened_again", [True, False])
def test_no_export_holds_a_slides_old_name_or_its_folder(make_result, slide_path, tmp_path, opened_again):
    (tmp_path / "Ward").mkdir()
    old = shutil.copy(slide_path, tmp_path / "Ward/Surname.tif")
    with open_slide(old) as slide:
        result = make_result(slide=slide)
    with open_slide(old.rename(tmp_path / "0001.tif")) as slide:
        if opened_again:
            Result.for_slide(result.path.parent, slide)
        for name, format in FORMATS.items():
            out = tmp_path / f"out{format.suffixes[0]}"
            export(result.path, name, out, slide=None if opened_again else slide)
            assert b"Surname" not in out.read_bytes() and b"Ward" not in out.read_bytes(), name


def test_the_hidden_twins_that_macos_leaves_are_no_results(make_result, tmp_path):
    result = make_result()
    result.path.with_name(f"._{result.path.name}").write_bytes(b"\0\5\x16\7")
    words = ["export", str(result.path.parent), "--format", "geojson", "--out", str(tmp_path / "a.json")]
    assert CliRunner().invoke(app, words).exit_code == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("words", "stop"),
    [
        (["export", "--format", "overlay", "--out", "out/a.tif"], "SIGTERM"),
        (["dataset", "--out", "out/set"], "SIGTERM"),
        (["dataset", "--out", "out/set"], "SIGKILL"),
    ],
)
def test_a_stopped_export_leaves_no_pixels_behind(corrected, tmp_path, monkeypatch, words, stop):
    script = (
        "import os, signal, time; from napari_hcrf.cli import main\n"
        "from napari_hcrf.slides.slide import Slide\n"
        f"Slide.read = lambda *_: (os.kill(os.getpid(), signal.{stop}), time.sleep(5)); main()"
    )
    monkeypatch.chdir(tmp_path)
    ended = subprocess.run([sys.executable, "-c", script, *words, corrected.path])
    assert ended.returncode == {"SIGTERM": 128 + signal.SIGTERM, "SIGKILL": -signal.SIGKILL}[stop]
    if stop == "SIGKILL":  # Nothing can be done until the next try.
        assert CliRunner().invoke(app, [*words, str(corrected.path)]).exit_code == 0
    assert not list(tmp_path.glob("out/.*"))
