import errno
import os
from dataclasses import replace

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageCms, ImageColor

from napari_hcrf import classify
from napari_hcrf.errors import ExchangeError, SettingsError, SlideError, UnreadableRegionError
from napari_hcrf.exchange import palette
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.export.legend import scale_bar
from napari_hcrf.exchange.importing import import_annotation
from napari_hcrf.geometry import Box
from napari_hcrf.review.known import TUMOUR, Known, is_any
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.opening import find_slides, open_slide, slide_from_array
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.region import Region
from napari_hcrf.store.result import Result

EVERY_FILE = [
    ("overlay", "a.png"),
    ("overlay", "a.ome.tif"),
    ("mask", "a.png"),
    ("mask", "a.tif"),
    ("probability", "a.ome.zarr"),
    ("geojson", "a.geojson"),
    ("asap", "a.xml"),
    ("report", "a.html"),
    ("csv", "a.csv"),
]


def exported(result, format, out, **options):
    export(result, format, out, **options)
    return np.array(Image.open(out))


def test_png_mask_has_corrections_and_pixel_size(corrected, corrected_mask, tmp_path):
    assert export(corrected, "mask", tmp_path / "new" / "M.PNG") == ""
    with Image.open(tmp_path / "new" / "M.PNG") as image:
        assert np.array_equal(image, corrected_mask)
        assert 25400 / image.info["dpi"][0] == pytest.approx(0.5)


def test_tiff_mask_opens_in_openslide_as_a_pyramid(corrected, corrected_mask, tmp_path):
    export(corrected, "mask", tmp_path / "m.tif")
    with openslide.OpenSlide(tmp_path / "m.tif") as slide:
        assert slide.level_dimensions == ((900, 600), (225, 150))
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.5)
        assert np.array_equal(slide.read_region((0, 0), 0, (900, 600)).convert("L"), corrected_mask)
        assert np.array_equal(
            slide.read_region((0, 0), 1, (225, 150)).convert("L"), corrected_mask[2::4, 2::4]
        )


def test_ome_tiff_mask(corrected, corrected_mask, tmp_path):
    export(corrected, "mask", tmp_path / "m.ome.tif")
    with tifffile.TiffFile(tmp_path / "m.ome.tif") as tiff:
        assert tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]["PhysicalSizeX"] == 0.5
        assert [level.shape for level in tiff.series[0].levels] == [(600, 900), (150, 225)]
        assert np.array_equal(tiff.asarray(), corrected_mask)


def test_ome_zarr_mask_opens_in_ome_zarr_and_can_be_written_again(corrected, corrected_mask, tmp_path):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    export(corrected, "probability", tmp_path / "m.ome.zarr")
    export(corrected, "mask", tmp_path / "m.ome.zarr")
    (node,) = Reader(parse_url(tmp_path / "m.ome.zarr"))()
    assert np.array_equal(node.data[0].compute(), corrected_mask)
    assert [level[0]["scale"] for level in node.metadata["coordinateTransformations"]] == [[0.5, 0.5], [2, 2]]


def test_mask_is_what_the_viewer_draws_with_uneven_pixels_and_a_chosen_threshold(make_result, tmp_path):
    slide = slide_from_array(np.zeros((701, 2300, 3), np.uint8), spacing_um=(0.27, 0.4))
    noise = np.random.default_rng(0).integers(0, 1001, slide.shape_at(slide.step_at(1.25)))
    result = make_result(noise, slide=slide)
    change_opinion(result.path, thresholds={result.current_run().provenance.model_hash: 0.8})
    mask = exported(result, "mask", tmp_path / "m.png")
    assert np.array_equal(mask, is_any(Reading(result).known(Box.of(slide.shape)), TUMOUR) * 255)
    assert (mask > 0).mean() == pytest.approx(0.2, abs=0.01)


def test_probability_is_certain_where_a_person_spoke(corrected, make_result, tmp_path):
    values = exported(corrected, "probability", tmp_path / "p.png")
    assert [values[at] for at in [(0, 0), (110, 110), (160, 160), (110, 360), (410, 710)]] == [
        0,
        242,
        51,
        0,
        255,
    ]
    assert exported(make_result(500), "probability", tmp_path / "p.png").min() == 129


@pytest.mark.parametrize("format", ["mask", "probability"])
@pytest.mark.parametrize(
    ("options", "known", "unknown", "words"),
    [
        ({"region": Region.of(Box(0, 0, 50, 600))}, (10, 500), (110, 110), "Only part"),
        ({"tiles": 1}, (310, 310), (310, 330), "unfinished"),
        (
            {"unreadable": Box(200, 0, 240, 40), "unreadable_area_mm2": 0.1},
            (490, 10),
            (510, 10),
            "could not be read",
        ),
    ],
)
def test_what_was_not_analysed_never_passes_as_normal(
    make_result, tmp_path, format, options, known, unknown, words
):
    assert words in export(make_result(**options), format, tmp_path / "m.png")
    with Image.open(tmp_path / "m.png") as image:
        assert (np.array(image)[known], np.array(image)[unknown]) == (0, 128)
        assert words in image.info["Description"]


@pytest.mark.parametrize(("format", "name"), EVERY_FILE)
def test_a_slide_that_was_never_classified_exports_with_a_caveat(slide_path, tmp_path, format, name):
    result = Result.for_slide(tmp_path / "store", open_slide(slide_path))
    assert "not" in export(result, format, tmp_path / name)


def test_heat_map_sits_on_the_tissue(corrected, tmp_path):
    pixels = exported(corrected, "overlay", tmp_path / "o.png").astype(int)
    tissue = pixels[0, 0]
    assert pixels.shape[1] == 900 and len(pixels) > 600
    top_band = tissue * (1 - palette.OPACITY) + np.multiply(
        ImageColor.getrgb(palette.BAND_COLOURS[-1]), palette.OPACITY
    )
    assert pixels[250, 250] == pytest.approx(top_band, abs=1)
    assert tuple(pixels[100, 250]) == ImageColor.getrgb(palette.COLOURS[Known.MODEL_TUMOUR])
    assert tuple(pixels[400, 725]) == ImageColor.getrgb(palette.COLOURS[Known.TUMOUR])
    for clear in [(99, 250), (175, 175), (125, 375), (399, 725)]:
        assert tuple(pixels[clear]) == tuple(tissue)


def test_a_small_region_is_enlarged_and_outlines_leave_the_tissue_clear(corrected, tmp_path):
    pixels = exported(corrected, "overlay", tmp_path / "o.png", box=Box(380, 680, 460, 760), style="outlines")
    assert tuple(pixels[160, 360]) == ImageColor.getrgb(palette.COLOURS[Known.TUMOUR])
    assert tuple(pixels[360, 360]) == (40, 40, 40)


def test_an_overlay_has_the_colours_of_the_slides_profile(make_result, slide_path, tmp_path):
    slide, profile = (
        open_slide(slide_path),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
    )
    slide.source.icc_profile = (
        profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    )
    pixels = exported(make_result(0), "overlay", tmp_path / "o.png", slide=slide)
    assert pixels[0, 0].tolist() == pytest.approx([200, 160, 230], abs=1)


def test_scale_bar_is_round_and_true():
    assert scale_bar(450) == (100 / 450, "100 µm")
    assert scale_bar(25_000) == (0.2, "5 mm")


def test_full_size_overlay_has_no_lines_between_tiles(make_result, tmp_path):
    export(make_result(950), "overlay", tmp_path / "o.ome.tif")
    pixels = tifffile.imread(tmp_path / "o.ome.tif").astype(int)
    assert pixels.shape == (600, 900, 3)
    assert np.abs(pixels[:390, :690] - pixels[0, 0]).max() <= 2


@pytest.mark.parametrize(("format", "name"), EVERY_FILE)
def test_exports_hold_no_tags_and_appear_whole_or_not_at_all(corrected, tmp_path, format, name):
    def full_disk(share):
        raise OSError(errno.ENOSPC, "No space left on device")

    def contents():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    shares = []
    export(corrected, format, tmp_path / "out" / name, progress=shares.append)
    before = contents()
    assert shares == sorted(shares) and shares[-1] <= 1
    assert not any(b"Jane Roe" in data for data in before.values())
    with pytest.raises(ExchangeError, match="No space"):
        export(corrected, format, tmp_path / "out" / name, progress=full_disk)
    assert contents() == before


def test_no_input_is_overwritten(corrected, slide_path, tmp_path):
    os.link(slide_path, tmp_path / "link.tif")
    other = replace(open_slide(slide_path), fingerprint="f" * 64, path=tmp_path / "other.png")
    other.path.write_bytes(b"another slide")
    Result.for_slide(corrected.path.parent, other)
    for out in (slide_path, tmp_path / "link.tif", other.path, corrected.path / "mask.png"):
        with pytest.raises(ExchangeError, match="is an input"):
            export(corrected, "mask", out)
    (tmp_path / "mine.zarr" / "0").mkdir(parents=True)
    with pytest.raises(ExchangeError, match="already holds"):
        export(corrected, "mask", tmp_path / "mine.zarr")


def test_an_imported_file_is_not_overwritten(corrected, make_result, tmp_path):
    theirs, result = tmp_path / "theirs.geojson", make_result()
    export(corrected, "geojson", theirs)
    before = theirs.read_bytes()
    import_annotation(result, theirs)
    result.start_run("later", result.current_run().provenance, result.current_run().layout)
    with pytest.raises(ExchangeError, match="is an input"):
        export(result, "geojson", theirs)
    assert theirs.read_bytes() == before


def test_the_pictures_of_a_vms_slide_are_not_overwritten(make_result, slide_path, tmp_path):
    slide = replace(open_slide(slide_path), path=tmp_path / "胃.vms")
    slide.path.write_bytes("[Virtual Microscope Specimen]\r\nImageFile=胃.jpg\r\n".encode())
    result = make_result(slide=slide)
    for name in ("胃.jpg", "胃 overlay.jpg"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    with pytest.raises(ExchangeError, match="is an input"):
        export(result, "overlay", tmp_path / "胃.jpg", slide=slide)
    assert exported(result, "overlay", tmp_path / "胃 overlay.jpg", slide=slide).shape[1] == 900
    assert [path.name for path in find_slides(tmp_path)] == ["胃 overlay.jpg", "胃.vms"]


def test_an_overlay_needs_its_own_slide(make_result, slide_path, tmp_path):
    slide = open_slide(slide_path)
    result = make_result(slide=replace(slide, path=tmp_path / "gone.tif"))
    with pytest.raises(SlideError, match="no longer at"):
        export(result, "overlay", tmp_path / "o.png")
    with pytest.raises(SlideError, match="is not the image"):
        export(result, "overlay", tmp_path / "o.png", slide=replace(slide, fingerprint="0"))
    assert exported(result, "overlay", tmp_path / "o.jpg", slide=slide).shape[1] == 900


@pytest.mark.parametrize(
    ("format", "name", "box"),
    [
        ("mask", "m.jpg", None),
        ("pdf", "m.pdf", None),
        ("mask", "m.png", Box(0, 0, 9, 9)),
        ("overlay", "o.png", Box(-9, 0, 0, 9)),
    ],
)
def test_wrong_calls(corrected, tmp_path, format, name, box):
    with pytest.raises(SettingsError):
        export(corrected, format, tmp_path / name, box=box)


def test_a_damaged_part_of_the_slide_is_dark_not_glass(make_result, slide_path, tmp_path):
    slide = open_slide(slide_path)
    read = slide.source.read

    def read_but_the_corner(level, box):
        if box.top < 10 and box.left < 10:
            raise UnreadableRegionError("Damaged.")
        return read(level, box)

    slide.source.read = read_but_the_corner
    pixels = exported(make_result(0), "overlay", tmp_path / "o.png", slide=slide)
    assert (tuple(pixels[5, 5]), tuple(pixels[425, 725])) == (
        ImageColor.getrgb(palette.COLOURS[Known.NOT_ANALYSED]),
        (40, 40, 40),
    )


def test_the_mask_of_a_real_run_is_black_and_white_and_has_the_area_that_was_reported(tiny_model, tmp_path):
    found = classify(write_synthetic(tmp_path / "a.tif"), model=tiny_model)
    mask = exported(found.path, "mask", tmp_path / "m.png")
    assert np.unique(mask).tolist() == [0, 255]
    assert np.count_nonzero(mask) / 1e6 == pytest.approx(found.summary.tumour_area_mm2, rel=0.01)
