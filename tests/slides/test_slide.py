import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf.slides import fingerprint
from napari_hcrf.slides.backends import blocks
from napari_hcrf.slides.opening import find_slides, open_slide, slide_from_array
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide, write_synthetic

steps = st.floats(0.4, 30)


@given(step=st.tuples(steps, steps), side=st.integers(9, 90))
def test_a_pixel_does_not_depend_on_its_box(picture, step, side):
    slide = slide_from_array(picture)
    box = Box.of(slide.shape_at(step)).grow(3).clip(Box(-3, -3, 150, 700))
    whole = slide.read(box, step)
    for part in box.tiles(side):
        assert np.array_equal(slide.read(part, step), whole[part.within(box).slices])


@pytest.mark.parametrize("step", [0.92, 1.23, 2.5])
def test_resampling_matches_pillows_bicubic(step, picture):
    expected = Image.fromarray(picture).resize(
        (100, 90), Image.BICUBIC, tuple(step * np.array([9, 7, 109, 97]))
    )
    found = slide_from_array(picture).read(Box(7, 9, 97, 109), (step, step))
    assert np.abs(found.astype(int) - np.asarray(expected)).max() <= 2


@pytest.mark.parametrize("step", [0.92, 1.23, 3.68, 14.7])
def test_placement_and_anti_aliasing(step):
    pixels = np.zeros((1003, 1501, 3), np.uint8)
    pixels[700:900, 1100:1400, 0] = 200
    pixels[..., 0] += 25
    pixels[::2, :, 1] = 200
    slide = slide_from_array(pixels)
    found = slide.read(Box.of(slide.shape_at((step, step))), (step, step)).astype(float)
    mass = found[..., 0] - 25
    centre = [np.average(index + 0.5, weights=mass) * step for index in np.indices(mass.shape)]
    assert centre == pytest.approx([800, 1250], abs=0.25)
    if step > 2:
        assert np.abs(found[3:-3, :, 1] - 100).max() <= 1


def test_threads_share_a_bounded_cache(picture, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "CACHE_BYTES", 5 * 64 * 64 * 3)
    tifffile.imwrite(tmp_path / "a.tif", picture, tile=(64, 64), compression="zlib")
    slide = open_slide(tmp_path / "a.tif")
    boxes = list(Box.of(slide.shape).tiles(50)) * 3
    with ThreadPoolExecutor(6) as pool:
        for box, found in zip(boxes, pool.map(slide.read, boxes), strict=True):
            assert np.array_equal(found, picture[box.slices])


def test_reopening_in_a_spawned_process(picture, tmp_path):
    path = write_synthetic(tmp_path / "a.tif", (600, 700))
    lazy = da.from_array(picture).map_blocks(lambda block: block)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(operator.call, synthetic_slide().reopen).result().shape == (1536, 2048)
    for slide in (open_slide(path), synthetic_slide(), slide_from_array(picture), slide_from_array(lazy)):
        again = pickle.loads(pickle.dumps(slide.scaled(Settings(mpp=2, force_mpp=True)).reopen))()
        assert (again.fingerprint, again.spacing_um, again.scale_source) == (slide.fingerprint, (2, 2), "mpp")
        assert np.array_equal(again.read(Box(9, 9, 60, 60), (5, 5)), slide.read(Box(9, 9, 60, 60), (5, 5)))


def test_fingerprints_follow_content_alone(picture, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "WHOLE_BYTES", 1000)
    monkeypatch.setattr(fingerprint, "PIECE_BYTES", 16)
    other = picture.copy()
    other[201:207, 333:339] = 0
    assert slide_from_array(picture).fingerprint != slide_from_array(other).fingerprint
    for compression in (None, "lzw"):
        tifffile.imwrite(tmp_path / "a.tif", picture, compression=compression)
        tifffile.imwrite(tmp_path / "b.tif", other, compression=compression)
        first, second = (open_slide(tmp_path / name) for name in ("a.tif", "b.tif"))
        assert first.fingerprint != second.fingerprint
        first.source.close()
        second.source.close()
        with open_slide((tmp_path / "a.tif").replace(tmp_path / "moved.tif")) as moved:
            assert moved.fingerprint == first.fingerprint


def test_the_fingerprint_that_stored_results_are_filed_under():
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    assert slide_from_array(pixels).fingerprint.startswith("f252d5135715a349")


def test_find_slides(tmp_path):
    for name in ("b.SVS", "a.png", "._a.png", "notes.txt", "m.mrxs", "m/Data0000.dat", "z.zarr/zarr.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    assert [path.name for path in find_slides(tmp_path)] == ["a.png", "b.SVS", "m.mrxs", "z.zarr"]
    assert find_slides(tmp_path / "z.zarr") == [tmp_path / "z.zarr"]


def test_synthetic_slides_differ_by_seed_and_at_the_focus():
    shape = (100_000, 100_000)
    core, outside = (
        Box(0, 0, 300, 300).shift(*focus_box(shape, core=True)[:2]),
        Box(40_000, 20_000, 40_300, 20_300),
    )
    cancer, benign = synthetic_slide(shape), synthetic_slide(shape, cancer=False)
    assert cancer.read(core).mean() < benign.read(core).mean() - 25
    assert np.array_equal(cancer.read(outside), benign.read(outside))
    assert not np.array_equal(cancer.read(outside), synthetic_slide(shape, seed=1).read(outside))
    assert len({benign.read(part).tobytes() for part in outside.tiles(50)}) == 36


def test_a_written_synthetic_slide_is_the_same_at_every_level(tmp_path):
    made = synthetic_slide((1001, 2303), 0.5)
    saved = open_slide(write_synthetic(tmp_path / "a.tif", made.shape, 0.5))
    assert saved.spacing_um == (0.5, 0.5)
    for step in (1, 4, 16):
        box = Box.of(made.shape_at((step, step)))
        assert np.abs(saved.read(box, (step, step)) - made.read(box, (step, step)).astype(int)).mean() < 6
