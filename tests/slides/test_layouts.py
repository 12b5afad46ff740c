"""One picture, however it is stored, gives the same pixels and the right pixel size."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps

from napari_hcrf.errors import UnreadableRegionError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide


def planar(pixels):
    return np.moveaxis(pixels, 2, 0)


def wide(pixels, white=65535):
    return np.rint(pixels * (white / 255)).astype(np.uint16)


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)])


TIFFS = {
    "one raw strip": (np.asarray, {}),
    "lzw strips": (np.asarray, {"compression": "lzw", "predictor": True, "rowsperstrip": 7}),
    "tiled bigtiff": (np.asarray, {"tile": (64, 128), "bigtiff": True, "compression": "zlib"}),
    "16-bit predicted": (
        wide,
        {"compression": "zlib", "predictor": True, "byteorder": ">", "tile": (64, 64)},
    ),
    "float predicted": (
        lambda p: p / np.float32(255),
        {"photometric": "rgb", "compression": "zlib", "predictor": True, "tile": (64, 64)},
    ),
    "raw planar": (planar, {"planarconfig": "separate", "photometric": "rgb"}),
    "tiled planar": (planar, {"planarconfig": "separate", "photometric": "rgb", "tile": (64, 64)}),
    "rgba": (opaque, {}),
    "16-bit big-endian": (wide, {"byteorder": ">"}),
    "16-bit rgba": (lambda p: opaque(wide(p)), {}),
    "12 bits in 16": (lambda p: wide(p, 4095), {"tile": (64, 64)}),
    "8 bits in 16": (lambda p: wide(p, 255), {}),
    "float": (lambda p: p / np.float32(255), {"photometric": "rgb"}),
    "imagej stack": (planar, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "imagej stack in one page": (planar, {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}}),
    "ome channels": (planar, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
}


@pytest.mark.parametrize("layout", TIFFS)
def test_tiff(layout, picture, pixels_of, tmp_path):
    arrange, options = TIFFS[layout]
    path = tmp_path / "胃 活检 1.TIF"
    tifffile.imwrite(path, arrange(picture), **options)
    assert np.array_equal(pixels_of(path), picture)
    assert open_slide(path).source.brightfield
    assert open_slide(path).spacing_um is None


@pytest.mark.parametrize("arrange", [np.asarray, opaque, wide, lambda p: wide(p, 1023)])
def test_png_under_any_name(arrange, picture, pixels_of, tmp_path):
    (tmp_path / "a.tif").write_bytes(imagecodecs.png_encode(arrange(picture)))
    assert np.array_equal(pixels_of(tmp_path / "a.tif"), picture)


@pytest.mark.parametrize(
    "name",
    [
        "P.png",
        "P.tif",
        "P.bmp",
        "RGB.bmp",
        "RGB.jpg",
        "CMYK.jpg",
        "L.png",
        "L.jpg",
        "L.tif",
        "LA.png",
        "1.png",
    ],
)
def test_colour_modes_match_pillow(name, picture, pixels_of, tmp_path):
    mode = name.split(".")[0]
    Image.fromarray(picture).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        assert np.array_equal(pixels_of(tmp_path / name), saved.convert("RGB"))
    assert open_slide(tmp_path / name).source.brightfield == (mode not in ("L", "LA", "1"))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_is_white(name, picture, pixels_of, tmp_path):
    pixels = opaque(picture)
    pixels[:50], pixels[50:60] = 0, (0, 0, 0, 128)
    Image.fromarray(pixels).save(tmp_path / name)
    found = pixels_of(tmp_path / name)
    assert (found[:50] == 255).all() and (found[50:60] == 127).all()
    assert np.array_equal(found[60:], picture[60:])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_orientation(name, orientation, picture, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(picture).save(tmp_path / name, exif=exif, compression="tiff_lzw")
    with Image.open(tmp_path / name) as saved:
        expected = np.asarray(ImageOps.exif_transpose(saved))
    box = Box(5, 17, 200, 390)
    assert np.array_equal(open_slide(tmp_path / name).read(box), expected[box.slices])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resolution": (20_000, 40_000), "resolutionunit": "centimeter"}, (0.25, 0.5)),
        ({"resolution": (50_800, 50_800)}, (0.5, 0.5)),
        *(({"resolution": (dpi, dpi)}, None) for dpi in (72, 96, 300, 600, 1200, 2400)),
        ({"resolution": (10, 10), "resolutionunit": "centimeter"}, None),
        ({"resolution": (2, 2), "resolutionunit": "none"}, None),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "micron"}}, (0.5, 0.5)),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "pixel"}}, None),
        (
            {"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 1}},
            (1, 0.5),
        ),
        (
            {"description": "Aperio Image Library\n|AppMag = 40|MPP = 0,2520", "metadata": None},
            (0.252, 0.252),
        ),
    ],
)
def test_pixel_size(options, expected, picture, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", picture, **options)
    assert open_slide(tmp_path / "a.tif").spacing_um == expected


def test_levels_far_apart_are_found_and_the_gap_is_filled(picture, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(picture, tile=(64, 64), metadata=None)
        tiff.write(picture[8::16, 8::16], tile=(64, 64), subfiletype=1, metadata=None)
    slide = open_slide(tmp_path / "a.tif")
    assert slide.factors == [(1, 1), (4, 4), (16, 16)]
    assert np.array_equal(slide.read(Box(0, 0, 25, 34), (16, 16)), picture[8::16, 8::16])


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(version, picture, pixels_of, tmp_path):
    path = tmp_path / "a.ome.zarr"
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for step in (1, 2):
        group.create_array(
            str(step), data=planar(picture[::step, ::step])[None, :, None], chunks=(1, 1, 1, 128, 128)
        )
        scale = {"type": "scale", "scale": [1, 1, 1, 500 * step, 250 * step]}
        datasets.append({"path": str(step), "coordinateTransformations": [scale]})
    axes = [
        {"name": "t"},
        {"name": "c", "type": "channel"},
        *({"name": n, "unit": "nanometer"} for n in "zyx"),
    ]
    image = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update(image if version == "0.4" else {"ome": {"version": version, **image}})
    assert np.array_equal(pixels_of(path), picture)
    assert open_slide(path).spacing_um == (0.5, 0.25)
    before = open_slide(path).fingerprint
    assert open_slide(path.rename(tmp_path / "b")).fingerprint == before
    next(file for file in (tmp_path / "b" / "1").rglob("[0-9]*") if file.is_file()).unlink()
    assert open_slide(tmp_path / "b").fingerprint != before
    with pytest.raises(UnreadableRegionError, match="missing"):
        pixels_of(tmp_path / "b")


def test_czi_scenes_lie_on_white(picture, pixels_of, tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for scene, corner in enumerate([(-100, 30), (900, 30)]):
            writer.write(picture[..., ::-1].copy(), location=corner, scene=scene)
        writer.write_metadata(scale_x=5e-7, scale_y=5e-7)
    found, width = pixels_of(tmp_path / "a.czi"), picture.shape[1]
    assert np.array_equal(found[:, :width], picture) and np.array_equal(found[:, 1000:], picture)
    assert (found[:, width:1000] == 255).all()
    assert open_slide(tmp_path / "a.czi").spacing_um == (0.5, 0.5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_stored_coordinates_lead_to_the_same_pixel(orientation, picture, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(picture).save(tmp_path / "a.png", exif=exif)
    slide = open_slide(tmp_path / "a.png")
    centres = np.stack([*np.indices(picture.shape[:2]) + 0.5, np.ones(picture.shape[:2])], axis=2)
    rows, columns, _ = np.moveaxis(centres @ slide.from_stored.T, 2, 0).astype(int)
    assert slide.orientation == orientation
    assert np.array_equal(slide.read(Box.of(slide.shape))[rows, columns], picture)
