import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_hcrf.engine.plan import cover
from napari_hcrf.geometry import Box, block_sums

seeds = st.integers(0, 10_000)


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 20), st.integers(0, 20), st.integers(1, 9))
def test_tiles_cover_a_box_once(top, left, rows, columns, size):
    box, seen = Box(top, left, top + rows, left + columns), np.zeros((40, 40), int)
    for tile in box.tiles(size):
        seen[tile.slices] += 1
    assert seen.sum() == box.area == seen[box.slices].astype(bool).sum()


@given(seeds, st.floats(0, 3))
def test_windows_cover_the_tissue_once(seed, halo):
    mask = np.random.default_rng(seed).random((9, 11)) < 0.15
    seen = np.zeros(mask.shape, int)
    for window in cover(mask, halo):
        seen[window.slices] += 1
    assert seen.max() <= 1
    assert seen[mask].all()


def test_windows_leave_out_the_glass_between_fragments():
    mask = np.zeros((16, 16), bool)
    mask[:3, :3] = mask[12:, 13:] = True
    assert cover(mask, 1) == [Box(0, 0, 3, 3), Box(12, 13, 16, 16)]


def test_block_sums_keep_the_edges():
    assert block_sums(np.ones((5, 3), bool), 2).tolist() == [[4, 2], [4, 2], [2, 1]]
