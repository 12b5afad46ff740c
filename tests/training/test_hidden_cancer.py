from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.parameters import Limits
from napari_hcrf.models.model import Model
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide
from napari_hcrf_training.data.checks import load_items
from napari_hcrf_training.evaluation import hidden_cancer, pieces
from napari_hcrf_training.observe import observe
from napari_hcrf_training.progress import no_bars


def test_a_focus_has_its_stated_area():
    ground, piece = np.zeros((600, 600, 3), np.uint8), np.ones((252, 252, 3), np.uint8)
    assert pieces.disc_on(ground, piece, 252, (9, 30))[..., 0].sum() == pytest.approx(50_000, rel=0.01)


def test_spoilt_and_small_cancers_are_counted(tmp_path, tiny_model):
    shape, mask = (1300, 1400), np.zeros((1300, 1400), bool)
    mask[focus_box(shape, core=True).slices] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    for name, seed in (("abnormal", 1), ("normal", 2)):
        slide = synthetic_slide(shape, 1.84, seed=seed, cancer=name == "abnormal")
        Image.fromarray(slide.read(Box.of(shape))).save(tmp_path / f"{name}.png")
    (tmp_path / "index.csv").write_text(
        "image,mask,label,mpp\nabnormal.png,mask.png,abnormal,1.84\nnormal.png,,normal,1.84\n"
    )
    model = Model.load(Path(tiny_model))
    model.description = model.description.model_copy(
        update={"limits": Limits(normal_below=0.005, abnormal_from=0.05, confident_area_mm2=1)}
    )
    model.save(tmp_path / "model")
    settings, (cancer, benign) = Settings(str(tmp_path / "model")), load_items([tmp_path])
    observations = [observe(item, settings) for item in (replace(cancer, area_mm2=1), benign)]

    degraded = hidden_cancer.degraded_cancers(observations, settings, no_bars)
    assert degraded["unchanged"]["abnormal"]["value"] == 1
    fogged = degraded["blurred by σ 30 µm"]
    assert (fogged["cleared"]["count"], fogged["abnormal"]["count"], fogged["cleared"]["of"]) == (0, 0, 1)
    foci = hidden_cancer.small_foci(observations, settings, no_bars)
    assert [(each["cleared"]["count"], each["cleared"]["of"]) for each in foci.values()] == [(0, 1)] * 2
