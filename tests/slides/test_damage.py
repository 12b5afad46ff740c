"""Bad files get a sentence, and lost pixels never pass as glass."""

import struct
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.scanners import ScannerSource
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.pyramid import lazy_levels
from napari_hcrf.slides.synthetic import write_synthetic

TILE, INDEX = Box(512, 512, 768, 768), 2 * 8 + 2


@pytest.fixture
def scan(tmp_path):
    return write_synthetic(tmp_path / "a.tif")


def spoil(path, index, how):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = tiff.pages.first
        offsets, counts = list(page.dataoffsets), list(page.databytecounts)
        if how == "zeroed":
            tiff.filehandle.seek(offsets[index] + counts[index] // 2)
            tiff.filehandle.write(bytes(counts[index] // 2))
        else:
            counts[index] = counts[index] // 2 if how == "cut" else 0
            offsets[index] *= how != "left out"
            page.tags["TileOffsets"].overwrite(offsets)
            page.tags["TileByteCounts"].overwrite(counts)


@pytest.mark.parametrize("how", ["zeroed", "cut", "empty", "left out"])
def test_a_damaged_tile_raises_and_spares_its_neighbours(how, scan):
    beside = open_slide(scan).read(TILE.shift(0, 256))
    spoil(scan, INDEX, how)
    slide = open_slide(scan)
    with pytest.raises(UnreadableRegionError, match=r"^a\.tif is damaged"):
        slide.read(TILE)
    assert np.array_equal(slide.read(TILE.shift(0, 256)), beside)


def test_a_tile_left_out_over_glass_is_white(scan):
    spoil(scan, 0, "left out")
    assert (open_slide(scan).read(Box(0, 0, 256, 256)) == 255).all()


def test_what_openslide_leaves_clear_is_glass_only_where_other_levels_agree(scan):
    spoil(scan, 0, "left out")
    spoil(scan, INDEX, "left out")
    source = ScannerSource(scan)
    assert (source.read(0, Box(0, 0, 256, 256)) == 255).all()
    with pytest.raises(UnreadableRegionError, match="other levels show tissue"):
        source.read(0, TILE)


def test_the_viewer_hatches_damage(scan):
    spoil(scan, INDEX, "cut")
    with pytest.warns(UserWarning, match="damaged"):
        shown = lazy_levels(open_slide(scan))[0].compute(scheduler="synchronous")
    assert set(np.unique(shown[TILE.slices])) == {70, 130}
    assert np.array_equal(shown[:512], open_slide(scan).read(Box(0, 0, 512, 2048)))


def test_computed_levels_lose_only_the_damaged_part(picture, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", picture, tile=(64, 64), compression="jpeg")
    far = Box(50, 50, 90, 90)
    expected = open_slide(tmp_path / "a.tif").read(far, (4, 4))
    spoil(tmp_path / "a.tif", 0, "zeroed")
    slide = open_slide(tmp_path / "a.tif")
    assert np.array_equal(slide.read(far, (4, 4)), expected)
    with pytest.raises(UnreadableRegionError):
        slide.read(Box(0, 0, 20, 20), (4, 4))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "lzw.tif"])
@pytest.mark.parametrize("kept", [0, 5, 40, 20_000])
def test_truncated(name, kept, picture, tmp_path, capfd):
    path = tmp_path / name
    Image.fromarray(picture).save(path, compression="tiff_lzw" if "lzw" in name else None)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SlideError, match=rf"^{name} cannot be opened: it is {'trunc' if kept else 'empty'}"):
        open_slide(path)
    assert capfd.readouterr().err == ""


def test_other_bad_input(picture, tmp_path):
    (tmp_path / "text.svs").write_text("not a slide")
    Image.fromarray(picture).save(tmp_path / "lone.mrxs", "JPEG")
    tifffile.imwrite(tmp_path / "pages.tif", np.stack([picture, picture]))
    for part in (picture, picture[:300]):
        tifffile.imwrite(tmp_path / "scenes.tif", part, append=True)
    Image.fromarray(picture).save(tmp_path / "huge.bmp")
    with (tmp_path / "huge.bmp").open("r+b") as file:
        file.seek(18)
        file.write(struct.pack("<ii", 40_000, 40_000))
    for name, cause in {
        "absent.svs": "does not exist",
        "text.svs": "not an image",
        "lone.mrxs": "its folder lone is not beside it",
        "pages.tif": "2 pictures",
        "scenes.tif": "2 pictures",
        "huge.bmp": "500 megapixels",
        ".": "no whole-slide image",
    }.items():
        with pytest.raises(SlideError, match=cause):
            open_slide(tmp_path / name)


def test_a_changed_file_is_not_read_or_reopened(scan):
    slide = open_slide(scan)
    slide.read(TILE)
    spoil(scan, INDEX, "zeroed")
    with scan.open("ab") as file:
        file.write(b"0")
    for use in (lambda: slide.read(TILE), slide.reopen):
        with pytest.raises(SlideError, match="has changed") as raised:
            use()
        assert raised.type is SlideError


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps open files from being deleted")
def test_a_vanished_file_is_not_read(scan):
    slide = open_slide(scan)
    scan.unlink()
    with pytest.raises(SlideError, match="moved, deleted"):
        slide.read(TILE)


@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "zlib", "zstd"])
@pytest.mark.parametrize("layout", [{"tile": (64, 64)}, {"rowsperstrip": 64}], ids=["tiles", "strips"])
@pytest.mark.parametrize(("index", "kept"), [(1, 0.5), (1, 0.99), (-1, 0.1)])
def test_a_tile_or_strip_that_is_cut_short_is_never_padded(
    compression, layout, index, kept, picture, tmp_path
):
    tifffile.imwrite(tmp_path / "a.tif", picture, compression=compression, **layout)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        counts = list(tiff.pages.first.databytecounts)
        counts[index] = int(counts[index] * kept)
        tiff.pages.first.tags["TileByteCounts" if "tile" in layout else "StripByteCounts"].overwrite(counts)
    slide = open_slide(tmp_path / "a.tif")
    with pytest.raises(UnreadableRegionError):
        slide.read(Box.of(slide.shape))
    assert np.array_equal(slide.read(Box(0, 0, 64, 64)), picture[:64, :64])


@pytest.mark.parametrize("name", ["a.jp2", "a.webp"])
def test_jpeg_2000_and_webp_are_read_whole_or_not_at_all(name, picture, pixels_of, tmp_path):
    path = tmp_path / name
    Image.fromarray(picture).save(path, lossless=True)
    assert np.array_equal(pixels_of(path), picture)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(SlideError, match="truncated"):
        open_slide(path)


def test_a_jpeg_past_pillows_own_limit_is_not_damaged(picture, tmp_path, monkeypatch, recwarn):
    Image.fromarray(picture).save(tmp_path / "a.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert open_slide(tmp_path / "a.jpg").shape == picture.shape[:2]
    assert (Image.MAX_IMAGE_PIXELS, len(recwarn)) == (1000, 0)
