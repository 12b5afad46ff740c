import copy

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.layers import Image, Layer
from PIL import ImageCms

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.gui.opening import get_reader, layer_data, slide_of
from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.synthetic import synthetic_slide


@pytest.fixture(scope="module")
def picture():
    return synthetic_slide().read(Box(400, 700, 600, 1000))


def test_every_level_sits_where_napari_draws_it():
    pixels = np.full((1101, 4203, 3), 25, np.uint8)
    pixels[800:1000, 3800:4100] = 225
    layer = Layer.create(*layer_data(slide_from_array(pixels, spacing_um=(0.5, 0.25))))
    assert tuple(layer.scale) == (0.5, 0.25) and {str(unit) for unit in layer.units} == {"micrometer"}
    assert len(layer.data) == 4
    for level, factors in zip(layer.data, layer.downsample_factors, strict=True):
        mass = np.asarray(level[..., 0]) - 25.0
        centre = [np.average(index + 0.5, weights=mass) for index in np.indices(mass.shape)]
        assert centre * factors[:2] == pytest.approx([900, 3950], abs=0.25)


def test_the_reader_takes_slides_and_leaves_the_rest(picture, tmp_path):
    noise = np.random.default_rng(0).integers(0, 4096, (4, 3, 64, 80), dtype=np.uint16)
    for name, pixels, options in (
        ("grey", picture[..., 0], {}),
        ("dark", picture // 8, {}),
        ("channels", noise[0], {"imagej": True}),
        ("stack", noise, {"imagej": True}),
        ("film", np.stack([picture] * 2), {}),
    ):
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, **options)
        assert get_reader(str(tmp_path / f"{name}.tif")) is None
    assert get_reader(str(tmp_path)) is None
    path = str(tmp_path / "he.tif")
    tifffile.imwrite(path, picture)
    assert get_reader([path, path]) is None
    [(data, options, _)] = get_reader(path)(path)
    assert np.array_equal(data.compute(), picture) and "scale" not in options
    (tmp_path / "empty.svs").touch()
    with pytest.raises(SlideError, match="empty"):
        get_reader(str(tmp_path / "empty.svs"))(path)


@pytest.mark.parametrize(
    "arrange",
    [
        da.from_array,
        lambda p: [p, p[::2, ::2]],
        lambda p: np.dstack([p, np.full(p.shape[:2], 255, np.uint8)]),
        lambda p: p / 255,
        lambda p: p.astype(np.uint16) * 257,
        lambda p: np.moveaxis(p, 2, 0),
        lambda p: p[None],
    ],
)
def test_a_users_own_layer(arrange, picture):
    slide = slide_of(Image(arrange(picture)))
    assert np.array_equal(slide.read(Box.of(slide.shape)), picture)
    assert slide.spacing_um is None and slide.source.brightfield


def test_a_layers_scale_counts_only_with_units_of_length(picture):
    assert slide_of(Image(picture, scale=(0.5, 0.5))).spacing_um is None
    assert slide_of(Image(picture, scale=(500, 250), units=("nm", "nm"))).spacing_um == (0.5, 0.25)
    with pytest.raises(SlideError, match="not that of one RGB picture"):
        slide_of(Image(np.stack([picture] * 2)))


def test_a_copy_is_the_slide_but_a_crop_is_not(picture, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", picture)
    slide = open_slide(tmp_path / "a.tif")
    layer = Layer.create(*copy.deepcopy(layer_data(slide)))
    assert slide_of(layer) is slide
    layer.data = layer.data[50:]
    assert slide_of(layer).shape == (150, 300)


def test_the_icc_profile_changes_the_display_alone(picture, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    tifffile.imwrite(tmp_path / "a.tif", picture, iccprofile=swapped)
    slide = open_slide(tmp_path / "a.tif")
    assert np.array_equal(slide.read(Box.of(slide.shape)), picture)
    assert np.abs(np.asarray(layer_data(slide)[0]).astype(int) - picture[..., ::-1]).max() <= 1
