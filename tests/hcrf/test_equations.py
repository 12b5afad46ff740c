"""The tensor code against the papers' equations, written out site by site."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit

from napari_hcrf.hcrf import cpel, smoothing
from napari_hcrf.hcrf import potentials as hcrf
from napari_hcrf.hcrf.parameters import Smoothing

seeds, sides = st.integers(0, 10_000), st.integers(1, 5)
PUBLISHED = (0.0787, 0.0793, 0.0450, 0.0540)
UNARY, BINARY = (0.55, 0.25, 0.20), (0.40, 0.00, 0.60)


def neighbours(site, valid, radius):
    near = product(
        *(
            range(max(at - radius, 0), min(at + radius + 1, size))
            for at, size in zip(site, valid.shape, strict=True)
        )
    )
    return [other for other in near if other != site and valid[other]]


def neighbour_mean(probabilities, site, valid, radius):
    return np.mean([probabilities[other] for other in neighbours(site, valid, radius)] or probabilities[site])


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float64)


@given(seeds, sides, sides, st.sampled_from([1.0, 0.7, 0.1]))
def test_the_joint_probability_is_the_papers_product(seed, rows, columns, tissue):
    random, patch = np.random.default_rng(seed), 3
    pixel = random.normal(0, 2, (rows * patch, columns * patch))
    patches = random.normal(0, 2, (3, rows, columns))
    valid = random.random(pixel.shape) < tissue
    valid_patches = valid.reshape(rows, patch, columns, patch).any((1, 3))

    found = hcrf.potentials(tensor(pixel), list(tensor(patches)), tensor(valid), UNARY, BINARY)
    fused = hcrf.weighted(found, PUBLISHED).sigmoid()

    weights = np.array(PUBLISHED) / sum(PUBLISHED)
    for site in zip(*np.nonzero(valid), strict=True):
        owner, joint = (site[0] // patch, site[1] // patch), []
        for sign in (-1, 1):
            p, q = expit(sign * pixel), expit(sign * patches)
            terms = (
                p[site],
                neighbour_mean(p, site, valid, 3),
                math.prod(q[k][owner] ** UNARY[k] for k in range(3)),
                math.prod(neighbour_mean(q[k], owner, valid_patches, 1) ** BINARY[k] for k in range(3)),
            )
            joint.append(math.prod(term**weight for term, weight in zip(terms, weights, strict=True)))
        assert fused[site].item() == pytest.approx(joint[1] / sum(joint), abs=1e-9)


def test_agreeing_potentials_keep_their_probability():
    logit = tensor([[math.log(99)]])
    assert hcrf.weighted([logit] * 4, PUBLISHED).sigmoid().item() == pytest.approx(0.99)


def test_one_detector_cannot_veto_another():
    sure, blind = (hcrf.Potentials(*[tensor([[value]])] * 4) for value in (3.0, -12.0))
    assert hcrf.weighted(hcrf.highest([blind, sure]), PUBLISHED).item() == pytest.approx(3)


def test_scales_weigh_each_other():
    alarm, calm = (hcrf.Potentials(*[tensor([[value]])] * 4) for value in (3.0, -4.0))
    assert [each.item() for each in hcrf.blended([alarm, calm], (0.25, 0.75), 1)] == [-1.25] * 4


@given(seeds, sides, sides)
def test_mean_field_updates(seed, rows, columns):
    random, coupling = np.random.default_rng(seed), 0.4
    logits, valid = random.normal(0, 2, (rows, columns)), random.random((rows, columns)) < 0.8
    belief = expit(logits)
    for _ in range(3):
        before = belief.copy()
        for site in np.ndindex(rows, columns):
            near = neighbours(site, valid, 1)
            cancer = expit(logits[site]) * math.exp(coupling * sum(before[other] for other in near))
            benign = expit(-logits[site]) * math.exp(coupling * sum(1 - before[other] for other in near))
            belief[site] = cancer / (cancer + benign)
    found = smoothing.mean_field(tensor(logits), tensor(valid), coupling, 3)
    np.testing.assert_allclose(found, belief * valid, atol=1e-9)


@given(seeds, st.integers(1, 2), st.integers(1, 2), st.floats(0.2, 0.8))
def test_any_cut_equals_binary_closing_then_opening(seed, closing, opening, threshold):
    logits = ndimage.gaussian_filter(np.random.default_rng(seed).normal(-1, 9, (25, 31)), 1)
    settings = Smoothing(mrf_iterations=0, closing_px=closing, opening_px=opening)
    mask = expit(logits) >= threshold
    for grows, radius in ((True, closing), (False, closing), (False, opening), (True, opening)):
        square = np.ones((2 * radius + 1,) * 2)
        mask = (
            ndimage.binary_dilation(mask, square)
            if grows
            else ndimage.binary_erosion(mask, square, border_value=1)
        )
    found = smoothing.smooth(tensor(logits), torch.ones(25, 31), settings)
    np.testing.assert_array_equal(found >= threshold, mask)


def test_small_holes_fill_but_large_ones_and_bays_do_not():
    mask = np.zeros((40, 60))
    mask[5:35, 5:55] = 1
    mask[10:13, 10:14] = mask[15:30, 25:40] = mask[5:8, 45:48] = 0
    expected = mask.copy()
    expected[10:13, 10:14] = 1
    np.testing.assert_array_equal(smoothing.fill_holes(tensor(mask), torch.ones(40, 60), 3), expected)


@given(seeds, st.integers(1, 11), st.integers(1, 11))
def test_cpel_sums_the_logs_of_each_fields_voting_patches(seed, rows, columns):
    random = np.random.default_rng(seed)
    logits, votes = random.normal(0, 3, (rows, columns)), random.random((rows, columns)) < 0.7
    sums = cpel.cpel_sums(tensor(logits), tensor(votes), 8)
    assert sums.shape == (2, max(rows - 7, 1), max(columns - 7, 1))
    for top, left in np.ndindex(sums.shape[1:]):
        field = np.s_[top : top + 8, left : left + 8]
        p = expit(logits[field][votes[field]])
        assert sums[:, top, left].tolist() == pytest.approx([np.log(1 - p).sum(), np.log(p).sum()])


def test_an_attention_patch_is_over_half_covered():
    mask = torch.zeros(1, 1, 4, 8, dtype=torch.bool)
    mask[..., :2, :] = mask[..., 2, 7] = True
    assert cpel.attention_patches(mask, 4).flatten().tolist() == [False, True]


@given(seeds, st.integers(1, 12), st.integers(1, 12))
def test_a_fields_focus_is_its_worst_square_of_four_patches(seed, rows, columns):
    logits = np.random.default_rng(seed).normal(0, 3, (rows, columns))
    against = np.logaddexp(0, logits)
    found = cpel.evidence(tensor(logits), tensor(expit(logits)), torch.ones(rows, columns), 8)[0]
    for top, left in np.ndindex(found.shape):
        field = against[top : top + 8, left : left + 8]
        worst = max(field[i : i + 2, j : j + 2].sum() for i, j in np.ndindex(field.shape))
        assert found[top, left].exp().item() == pytest.approx(0.01 + worst, rel=1e-4)


def score_of(logits):
    return 2 * cpel.evidence(logits, logits.sigmoid(), torch.ones(logits.shape), 8)[0].max().item()


@pytest.mark.parametrize("corner", [0, 30, 62])
def test_benign_tissue_does_not_outvote_a_focus_wherever_it_lies(corner):
    logits = torch.full((66, 66), -8.0)
    logits[corner : corner + 4, corner : corner + 4] = 5
    assert score_of(logits) > 4
