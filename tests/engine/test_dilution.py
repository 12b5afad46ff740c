"""Benign tissue beside a cancer never makes its verdict milder."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_hcrf
from napari_hcrf.engine.tally import Tally
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.models.catalogue import model_folder, read_description
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide
from napari_hcrf.slides.tissue.looks import Looks
from napari_hcrf.store.records import Layout
from napari_hcrf_training.evaluation.pieces import beside

SOUND = Looks(0.3, 0.6, 0.3, 0, 0.03, 0.03, 0.02, 0.6, 0.03, 0.03, 1.5, 0, 0.3, 0.45, 0.7, 0.01)


def tally(description, logits, tissue, is_blurred):
    scales = tuple(scale.name for scale in description.scales)
    layout = Layout(
        mpp=3.68,
        step=(1, 1),
        shape=(1, 1),
        tile_px=512,
        cell_px=32,
        field_cells=8,
        scales=scales,
        threshold=0.5,
    )
    looks = np.array([np.full(tissue.shape, each) for each in SOUND], np.float32)
    Looks(*looks).finest[is_blurred] = 0.001
    cells = Cells(logits, (tissue / (1 + np.exp(-logits))).astype(np.float32), looks)
    return Tally(layout, cells, tissue * 0.01387, *np.zeros((3, *tissue.shape)))


@pytest.mark.parametrize("model", ["gastric", "paper"])
@given(st.integers(0, 10_000), st.integers(1, 10), st.integers(0, 60))
def test_no_further_tissue_lowers_a_score(model, seed, side, margin):
    """The cancer alone in a tight image, and then anywhere in a larger one whose glass is partly filled."""
    description, random = read_description(model_folder(model)), np.random.default_rng(seed)
    shape = (side + margin,) * 2
    place = Box.of((side, side)).shift(*random.integers(0, margin + 1, 2)).slices
    detectors = description.detectors([scale.name for scale in description.scales])
    logits = random.normal(-7, 1, (len(detectors), *shape)).astype(np.float32)
    logits[:, *place] = random.normal(0, 3, (len(detectors), side, side))
    tissue, is_blurred = random.random(shape) * (random.random(shape) < 0.8), random.random(shape) < 0.2
    alone = tally(description, logits[:, *place], tissue[place], is_blurred[place])
    among = tally(description, logits, tissue, is_blurred)
    for with_flawed in (False, True):
        assert (among.score(description, with_flawed) or 0) >= (
            alone.score(description, with_flawed) or 0
        ) - 1e-6


@pytest.mark.parametrize("benign_side", [1000, 2500, 5000])
def test_a_detached_focus_keeps_its_score_beside_any_amount_of_benign_tissue(benign_side, tiny_model):
    shape = (1100, 1500)
    focus = synthetic_slide(shape, 1.84).read(focus_box(shape, core=True))
    side = round(benign_side / 1.84 / 64) * 64
    benign = synthetic_slide((side, side), 1.84, cancer=False).read(Box.of((side, side)))
    alone, among = (
        napari_hcrf.classify(beside(host, focus), 1.84, model=tiny_model) for host in (benign[:0, :0], benign)
    )
    assert alone.verdict == among.verdict != "normal"
    assert among.score + 0.01 >= alone.score > 0.3
