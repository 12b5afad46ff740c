"""What the product was not made for is never called normal; unusual H&E is still assessed."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import color, data

import napari_hcrf
from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Box
from napari_hcrf.models.model import Model
from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.slides.tissue.finding import survey
from napari_hcrf_training.evaluation import changes, pieces

SHAPE = (900, 1200)
PAS, HAEMATOXYLIN, ALCIAN_BLUE, FAST_RED = (0.55, 1, 0.36), (1, 1, 0.55), (0.9, 0.4, 0.2), (0.24, 1, 0.55)


@pytest.fixture(scope="module", params=["synthetic", "real"])
def section(request):
    """Benign H&E at about 1 µm/px, with glass beside it."""
    if request.param == "synthetic":
        return synthetic_slide(SHAPE, cancer=False).read(Box.of(SHAPE))
    with open_slide(request.getfixturevalue("shared_data") / "atlas/images/erosion.tif") as slide:
        return slide.read(Box.of(SHAPE).shift(1500, 1700))


@pytest.fixture(scope="module")
def blind_model(tiny_model, tmp_path_factory):
    """It finds no cancer anywhere, so only the checks can keep it from clearing."""
    model, folder = Model.load(Path(tiny_model)), tmp_path_factory.mktemp("blind")
    for trunk in model.every_network():
        trunk.heads.weight.data.zero_()
        trunk.heads.bias.data.fill_(-10)
    model.save(folder)
    return folder


def restain(pixels, second_dye):
    """Keep the haematoxylin, and put another dye in eosin's place."""
    haematoxylin, eosin, _ = np.moveaxis(color.rgb2hed(pixels), -1, 0)
    stains = np.stack([haematoxylin, 0 * eosin, second_dye * (eosin + haematoxylin)], -1)
    return (color.hed2rgb(stains) * 255).astype(np.uint8)


def mucin_stain(pixels, ground, mucin):
    """Keep the structure, with the densities of `ground` for both dyes and of `mucin` in the pale spaces."""
    green = np.log(245 / pixels[..., 1:2].clip(1, 245))
    spaces = (green < 0.25) & (ndimage.uniform_filter(green, (40, 40, 1)) > 0.3)
    nuclei = (green - 0.7).clip(0)
    return (
        245 * np.exp(-0.4 * (green - nuclei) * ground[0] - nuclei * ground[1] - spaces * np.array(mucin))
    ).astype(np.uint8)


def noise(mean, spread, channels=3):
    return (
        (np.random.default_rng(0).normal(0, spread, (*SHAPE, channels)) + mean).clip(0, 255).astype(np.uint8)
    )


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: noise((255, 255, 255), 0), "no-tissue"),
        (lambda: noise((240, 238, 241), 2), "no-tissue"),
        (lambda: noise((215, 210, 190), 2), "no-tissue"),
        (lambda: noise((0, 0, 0), 0), "not-h-and-e"),
        (lambda: noise((128, 128, 128), 70), "not-h-and-e"),
        (lambda: noise((200, 130, 190), 40, 1), None),
        (lambda: noise((225, 160, 205), 0), None),
        (data.astronaut, None),
        (data.coffee, None),
        (data.cat, None),
        (data.rocket, None),
        (data.retina, None),
        (data.immunohistochemistry, "not-h-and-e"),
    ],
)
@pytest.mark.parametrize("mpp", [0.5, 1.0, 3.68])
def test_other_pictures_are_not_assessable(make, reason, mpp, tiny_model):
    found = napari_hcrf.classify(make(), mpp, model=tiny_model)
    assert (found.verdict, found.score, found.as_dict()["tumour_area_mm2"]) == ("not-assessable", None, None)
    assert reason in (None, found.reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda pixels: pixels[..., [1, 1, 1]], "not-h-and-e"),
        (lambda pixels: restain(pixels, 0), "not-h-and-e"),
        (lambda pixels: restain(pixels, 1), "not-h-and-e"),
        (lambda pixels: 255 - pixels, "not-h-and-e"),
        (lambda pixels: (255 - pixels[..., [1, 1, 0]]) * np.uint8([1, 0, 1]), "not-h-and-e"),
        (lambda pixels: mucin_stain(pixels, (PAS, HAEMATOXYLIN), PAS), "not-h-and-e"),
        (lambda pixels: mucin_stain(pixels, (PAS, HAEMATOXYLIN), ALCIAN_BLUE), "not-h-and-e"),
        (lambda pixels: mucin_stain(pixels, (FAST_RED, FAST_RED), ALCIAN_BLUE), "not-h-and-e"),
        (lambda pixels: mucin_stain(pixels, (FAST_RED, FAST_RED), (0, 0, 0)), "not-h-and-e"),
        (lambda pixels: changes.blurred(pixels, 5), "blurred"),
        (lambda pixels: changes.blurred(pixels, 16), "blurred"),
    ],
    ids=[
        "grey",
        "counterstain",
        "DAB",
        "negative",
        "fluorescence",
        "PAS",
        "AB-PAS",
        "AB",
        "AB without mucin",
        "blur",
        "fog",
    ],
)
def test_other_preparations_are_not_assessable(section, change, reason, tiny_model):
    found = napari_hcrf.classify(change(section), 1.0, model=tiny_model)
    assert (found.verdict, found.reason, found.tumour_area_mm2) == ("not-assessable", reason, None)
    assert reason != "not-h-and-e" or not found.attention.any()


@pytest.mark.parametrize(
    ("change", "flaw"),
    [
        *((partial(changes.blurred, sigma_px=sigma), "blurred") for sigma in (3, 10, 30, 80)),
        *((partial(changes.stained, strength=each, glass=pieces.GLASS), "faded") for each in (0.1, 0.05)),
        (partial(changes.compressed, quality=2), "compressed"),
        *((partial(changes.inked, ink=ink, density=2), "inked") for ink in ("blue", "green")),
    ],
)
def test_a_spoilt_fragment_prevents_normal_and_is_named_and_placed(section, change, flaw, blind_model):
    fragment = section[250:700, 400:850]
    found = napari_hcrf.classify(pieces.beside(section, change(fragment)), 1.0, model=blind_model)
    assert (found.verdict, found.reason) == ("review", f"partly-{flaw}")
    place = Box.union(Box(*box) for part in found.summary.unjudged for box in part.boxes)
    assert place.clip(Box(200, 1400, 650, 1850).grow(120)) == place
    assert 0.04 < found.as_dict()["unjudged_area_mm2"] < 0.35
    sound = napari_hcrf.classify(pieces.beside(section, fragment), 1.0, model=blind_model)
    assert (sound.verdict, sound.summary.unjudged) == ("normal", ())


@pytest.mark.parametrize("ink", ["#101010", "#1a7a40", "#2040c0", "#d02030", "#8fc8a0"])
def test_pen_on_bare_glass_does_not_prevent_normal(section, ink, blind_model):
    pixels = pieces.beside(section, np.array(Image.new("RGB", (400, 500), ink)))
    assert napari_hcrf.classify(pixels, 1.0, model=blind_model).verdict == "normal"


def test_opaque_ink_across_tissue_prevents_normal(section, blind_model):
    pixels = section.copy()
    pixels[:, 450:800] = 12
    assert napari_hcrf.classify(pixels, 1.0, model=blind_model).reason == "partly-inked"


@pytest.mark.parametrize("strength", [0.35, 2.0])
def test_pale_and_dark_sections_are_assessed_in_full(section, strength, tiny_model):
    usual = napari_hcrf.classify(section, 1.0, model=tiny_model)
    found = napari_hcrf.classify((255 * (section / 255) ** strength).astype(np.uint8), 1.0, model=tiny_model)
    assert found.verdict != "not-assessable"
    assert found.tissue_area_mm2 == pytest.approx(usual.tissue_area_mm2, rel=0.08)


def test_fat_is_tissue(shared_data):
    with open_slide(shared_data / "atlas/images/anthracosis.tif") as slide:
        assert survey(slide, 14.72).tissue.mean() > 0.85


@pytest.mark.parametrize("ink", ["#101010", "#1a7a40", "#2040c0", "#d02030", "#6a28a0", "#8fc8a0"])
def test_pen_and_dust_are_not_tissue(section, ink):
    glass = tuple(int(value) for value in np.percentile(section.reshape(-1, 3), 97, axis=0))
    canvas = Image.new("RGB", (3000, 1000), glass)
    canvas.paste(Image.fromarray(section))
    draw = ImageDraw.Draw(canvas)
    draw.line((1700, 100, 2000, 900, 2300, 100), ink, 220)
    for place in range(100, 900, 150):
        draw.ellipse((2700, place, 2700 + place // 8, place + place // 8), "#555555")
    tissue = survey(slide_from_array(np.array(canvas), spacing_um=(1.0, 1.0)), 14.72).tissue
    assert tissue[:, :82].mean() > 0.3
    assert not tissue[:, 90:].any()


def test_an_absurd_extent_is_refused():
    with pytest.raises(SlideError, match="Check its pixel size"):
        survey(synthetic_slide((100_000, 100_000), mpp=2.0), 14.72)
