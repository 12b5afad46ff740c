"""A pixel size that the cells contradict prevents `normal`."""

import pytest
import tifffile

import napari_hcrf
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import synthetic_slide


@pytest.mark.parametrize(("true", "given"), [(1, 0.5), (1, 0.25), (0.75, 1.5)])
def test_a_false_size_from_the_user_is_noticed(true, given, tiny_model):
    slide = synthetic_slide((1400, 1800), true, cancer=False)
    assert napari_hcrf.classify(slide, model=tiny_model).summary.notes == ()
    summary = napari_hcrf.classify(slide, given, force_mpp=True, model=tiny_model).summary
    assert (summary.verdict, summary.reason) == ("review", "wrong-pixel-size")
    assert true / 1.5 < summary.apparent_mpp < true * 1.5
    assert "Check the pixel size" in summary.notes[0]


@pytest.mark.parametrize(("dpi", "is_doubted"), [(25_400, False), (50_800, True), (101_600, True)])
def test_a_false_dpi_on_real_tissue_is_noticed(dpi, is_doubted, shared_data, tiny_model, tmp_path):
    with open_slide(shared_data / "atlas" / "images" / "erosion.tif") as slide:
        pixels = slide.read(Box.of(slide.shape))
    tifffile.imwrite(tmp_path / "a.tif", pixels, resolution=(dpi, dpi))
    found = napari_hcrf.classify(tmp_path / "a.tif", model=tiny_model)
    assert (found.as_dict()["apparent_mpp"] is not None) == is_doubted
