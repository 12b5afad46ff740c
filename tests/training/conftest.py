import csv

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.geometry import Box
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide

FIELD = (224, 224)
RECIPE = """
[model]
name = "small"
mpp = 3.68
patch_px = 8
cell_px = 32
scales = [{ name = "low", max_mpp = 5, networks = [{ kind = "trunk", blocks = [1], decoder_stages = 1 }] }]

[schedules.low]
steps = 120
batch = 12
crop_px = 64
chip_px = 128
learning_rate = 5e-3
pretrained = false
shares = { marked = 0.7, reviewed = 0.5, normal = 0.3, abnormal-field = 0.05 }
mining_rounds = 2
augmentation = { stain = 0.1, new_hue = 0.0 }
"""


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    """A data set of generated fields, none of them the built-in sample. Case 8 has no mask."""
    folder = tmp_path_factory.mktemp("data") / "fields"
    folder.mkdir()
    rows = [("image", "mask", "label", "case", "split", "mpp")]
    box = focus_box(FIELD)
    centre, radius = np.add(box[:2], box[2:]) / 2, box.shape[0] / 2.6
    disc = np.hypot(*(np.indices(FIELD) - centre[:, None, None])) < radius
    for case, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2 + ["train"] * 2):
        has_cancer = case % 2 == 0
        pixels = synthetic_slide(FIELD, 3.68, seed=1 + case % 3, cancer=has_cancer).read(Box.of(FIELD))
        Image.fromarray(pixels - np.uint8(case) * (pixels > case)).save(folder / f"{case}.png")
        mask = f"{case}-mask.png" if has_cancer and case != 8 else ""
        if mask:
            Image.fromarray(disc).save(folder / mask)
        rows.append((f"{case}.png", mask, "abnormal" if has_cancer else "normal", f"case{case}", split, 3.68))
    with (folder / "index.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "small.toml"
    path.write_text(RECIPE)
    return path


@pytest.fixture(scope="session")
def trained(fields, recipe_file, tmp_path_factory):
    from napari_hcrf_training.data.checks import load_items
    from napari_hcrf_training.fitting.fit import fit
    from napari_hcrf_training.recipe import load_recipe

    out = tmp_path_factory.mktemp("trained") / "small"
    fit(load_recipe(str(recipe_file)), load_items([fields]), out, "cpu")
    return out
