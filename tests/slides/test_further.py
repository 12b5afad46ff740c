"""Every picture in a file is read, named or refused. Labels and thumbnails are none of these."""

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import find_slides, open_slide
from napari_hcrf.slides.synthetic import synthetic_slide

APERIO = "Aperio Image Library\n|MPP = 0.5"


@pytest.fixture(scope="module")
def scan():
    return synthetic_slide(cancer=False).read(Box(200, 200, 1000, 1400))


def shrunk(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def write_pages(path, *pages):
    with tifffile.TiffWriter(path) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{"metadata": None, **options})
    return path


@pytest.mark.parametrize(
    "first",
    [{}, {"metadata": {}}, {"tile": (128, 128)}, {"description": APERIO}],
    ids=["plain", "shaped", "tiled", "aperio"],
)
@pytest.mark.parametrize("shape", [(300, 310), (200, 300)], ids=["any shape", "the shape of a level"])
def test_a_second_tiff_page_is_named(first, shape, scan, picture, tmp_path):
    second = picture[: shape[0], : shape[1]]
    pages = (scan, first), (shrunk(scan, 10), {}), (second, {"tile": (64, 64)})
    slide = open_slide(write_pages(tmp_path / "a.tif", *pages))
    assert slide.further_pictures == (f"page 3 ({shape[1]} × {shape[0]} px)",)
    assert np.abs(slide.read(Box(0, 0, 200, 300), (4, 4)).astype(int) - shrunk(scan, 4)).mean() < 6


def test_a_second_ome_series_is_named_and_a_label_is_not(scan, picture, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for name, pixels in (("scan", scan), ("label image", picture), ("unlabelled", picture[:300])):
            tiff.write(pixels, metadata={"Name": name})
    assert open_slide(tmp_path / "a.ome.tif").further_pictures == ("page 3 (551 × 300 px)",)


@pytest.mark.parametrize("maker", ["Aperio Image Library", "Motic V1.0.0", "Another"])
@pytest.mark.parametrize("tile", [None, (128, 128)])
def test_a_scanners_extras_are_not_further_pictures(maker, tile, scan, picture, tmp_path):
    barcode = np.zeros((200, 200, 3), np.uint8)
    barcode[:, ::7] = 255
    pages = [
        (scan, {"tile": tile, "description": f"{maker}\r\n1200x800|AppMag = 40|MPP = 0.261"}),
        (shrunk(scan, 7), {}),
        (scan[::4, ::4], {"tile": tile}),
        (barcode, {}),
        (picture, {"description": f"{maker}\r\nmacro 551x403"}),
    ]
    slide = open_slide(write_pages(tmp_path / "a.svs", *pages))
    assert (slide.further_pictures, slide.spacing_um) == ((), (0.261, 0.261))


def test_the_focal_planes_of_an_svs_are_named(scan, tmp_path):
    plane = scan, {"tile": (128, 128), "description": APERIO}
    path = write_pages(tmp_path / "a.svs", plane, (shrunk(scan, 7), {}), plane, plane)
    assert open_slide(path).further_pictures == ("2 other focal planes",)


@pytest.mark.parametrize(("name", "format"), [("a.png", "PNG"), ("a.webp", "WEBP"), ("a.jpg", "MPO")])
def test_frames_are_named(name, format, picture, tmp_path):
    first, second = Image.fromarray(picture), Image.fromarray(picture[::-1])
    first.save(tmp_path / name, format, save_all=True, append_images=[second], quality=95)
    slide = open_slide(tmp_path / name)
    assert slide.further_pictures == ("1 other frame",)
    assert np.abs(slide.read(Box.of(slide.shape)).astype(int) - picture).mean() < 6


def write_scenes(path, scenes):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    for number, (name, pixels) in enumerate(scenes.items()):
        group = root.create_group(str(number))
        group.create_array("0", data=np.moveaxis(pixels, 2, 0))
        group.attrs["multiscales"] = [{"name": name, "axes": list("cyx"), "datasets": [{"path": "0"}]}]
    return path


def test_each_scene_of_a_zarr_is_a_slide(scan, picture, pixels_of, tmp_path):
    path = write_scenes(tmp_path / "a.zarr", {"one": scan, "macro image": picture, "two": picture[:50]})
    assert find_slides(tmp_path) == find_slides(path) == [path / "0", path / "2"]
    assert np.array_equal(pixels_of(path / "2"), picture[:50])
    assert open_slide(path / "2").name == "a.zarr (2)"
    with pytest.raises(SlideError, match=r"2 scenes; open each by its own folder \(0, 2\)"):
        open_slide(path)


def test_a_zarr_with_one_scene_and_a_label_is_one_slide(scan, picture, tmp_path):
    path = write_scenes(tmp_path / "a.zarr", {"one": scan, "label image": picture})
    assert find_slides(tmp_path) == [path]
    assert open_slide(path).further_pictures == ()


@pytest.mark.parametrize(
    ("second", "scenes", "named"),
    [
        ({"location": (900, 50), "scene": 1}, [Box(0, 0, 403, 551), Box(20, 1000, 423, 1551)], ()),
        (
            {"location": (-100, 30), "scene": 1},
            [Box(0, 0, 403, 551)] * 2,
            ("scene 1 or 2, where one covers the other",),
        ),
        ({"location": (-100, 30), "plane": {"Z": 1}}, [Box(0, 0, 403, 551)], ("1 other focal plane",)),
    ],
)
def test_czi_scenes_are_placed_and_what_is_hidden_is_named(second, scenes, named, picture, tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for place in ({"location": (-100, 30)}, second):
            writer.write(picture[..., ::-1].copy(), **place)
    slide = open_slide(tmp_path / "a.czi")
    assert (list(slide.scenes), slide.further_pictures) == (scenes, named)
    assert all(np.array_equal(slide.read(scene), picture) for scene in slide.scenes)
