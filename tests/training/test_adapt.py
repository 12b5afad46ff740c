import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import napari_hcrf
from napari_hcrf.errors import ModelError
from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.geometry import Box
from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf.models.kinds.trunk.spec import TrunkSpec
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark, Stamp
from napari_hcrf_training.adapting.adapt import adapt
from napari_hcrf_training.adapting.memory import site_features
from napari_hcrf_training.data.checks import checked_items
from napari_hcrf_training.fitting import compute


def test_rejected_false_alarms_go_and_cancer_is_still_found(trained, fields, tmp_path):
    benign = synthetic_slide((600, 800), 3.68, seed=1, cancer=False).read(Box(0, 0, 600, 800))
    overstained = (255 * (benign / 255) ** (2.4, 1.6, 1.0)).astype(np.uint8)
    Image.fromarray(overstained).save(tmp_path / "dark.png")
    before = napari_hcrf.classify(tmp_path / "dark.png", 3.68, model=trained)
    assert before.tumour_area_mm2 > 0.05 * before.tissue_area_mm2
    Corrections(before.path).add("paint", [Stamp(0, 0, 800, np.uint8([[Mark.BENIGN]]))])
    write_dataset([before.path], tmp_path / "corrections")

    words = [
        "adapt",
        "--model",
        trained,
        "--data",
        tmp_path / "corrections",
        "--out",
        tmp_path / "ours",
        "--json",
    ]
    printed = subprocess.check_output([sys.executable, "-m", "napari_hcrf_training", *words], text=True)
    *progress, report = map(json.loads, printed.splitlines())
    assert [line["progress"] for line in progress] == sorted(line["progress"] for line in progress)
    assert report["held_aside"] == 1
    assert report["after"]["false_alarm_share"] < report["before"]["false_alarm_share"] / 5

    adapt(str(tmp_path / "ours"), checked_items([fields], None, None)[:2], tmp_path / "again", "cpu", print)
    for model in ("ours", "again"):
        after = napari_hcrf.classify(tmp_path / "dark.png", 3.68, model=tmp_path / model)
        assert after.tumour_area_mm2 < before.tumour_area_mm2 / 5
        assert napari_hcrf.classify(fields / "6.png", 3.68, model=tmp_path / model).verdict == "abnormal"


@pytest.mark.parametrize("square_px", [None, 32])
def test_adapting_sees_what_classifying_sees(square_px, monkeypatch):
    monkeypatch.setattr(compute, "training_dtype", lambda _: torch.float32)
    torch.manual_seed(0)
    trunk, pixels = (
        Trunk(TrunkSpec(blocks=(1, 1), square_px=square_px)).eval(),
        torch.rand(2, 3, 64, 96) * 255,
    )
    torch.testing.assert_close(site_features(trunk, pixels)[1].permute(0, 3, 1, 2), trunk(pixels))


def test_a_model_without_a_memory_is_refused(tiny_model, tmp_path):
    with pytest.raises(ModelError, match="cannot be adapted"):
        adapt(tiny_model, [], tmp_path / "new", "cpu", print)
