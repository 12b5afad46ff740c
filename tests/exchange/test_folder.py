import json
import shutil

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from napari_hcrf.cli import app
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark, Stamp


def test_a_folder_of_masks_says_what_is_unreviewed_and_goes_on_past_a_failure(
    corrected, corrected_mask, make_result, tmp_path
):
    store = corrected.path.parent
    shutil.copytree(make_result().path, store / "same-name.hcrf")
    (store / "broken.hcrf").mkdir()
    done = CliRunner().invoke(
        app, ["export", str(store), "--format", "mask", "--out", str(tmp_path / "masks")]
    )
    assert done.exit_code == 1 and "broken.hcrf: not written" in done.stderr
    assert "Not reviewed: 100% of the tissue, with 100% of the tumour" in done.stdout
    assert "Not reviewed: 99% of the tissue, with 95.7% of the tumour" in done.stdout
    masks = [Image.open(path) for path in (tmp_path / "masks").iterdir()]
    assert sorted(np.array_equal(mask, corrected_mask) for mask in masks) == [False, True]
    assert all("Not reviewed" in mask.info["Description"] for mask in masks)


def test_only_marks_holds_nothing_of_a_model(corrected, marks_of, tmp_path):
    Corrections(corrected.path).add("import", [Stamp(0, 0, 20, np.full((1, 1), Mark.MODEL_TUMOUR))])
    for format, name in (("mask", "a.png"), ("geojson", "a.json"), ("report", "a.html")):
        words = [
            "export",
            str(corrected.path),
            "--format",
            format,
            "--out",
            str(tmp_path / name),
            "--only-marks",
        ]
        assert bool(CliRunner().invoke(app, words).exit_code) == (format == "report")
    np.testing.assert_array_equal(
        Image.open(tmp_path / "a.png"), np.array([128, 255, 0, 128])[marks_of(corrected)]
    )
    features = json.loads((tmp_path / "a.json").read_text())["features"]
    assert {feature["properties"]["classification"]["name"] for feature in features} == {"Tumor", "Benign"}
