import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from napari_hcrf.errors import ExchangeError, SettingsError
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.importing import Import, import_annotation, mask_file
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Mark


@pytest.fixture
def geojson(tmp_path):
    def write(*squares):
        """Each square is its class, and where it starts and ends on the diagonal."""
        features = [
            {
                "geometry": shapely.box(low, low, high, high).__geo_interface__,
                "properties": {"classification": name},
            }
            for name, low, high in squares
        ]
        (tmp_path / "a.geojson").write_text(json.dumps(features))
        return tmp_path / "a.geojson"

    return write


def test_an_import_adds_to_the_corrections_as_one_action(corrected, marks_of, geojson):
    before = marks_of(corrected)
    said = import_annotation(corrected, geojson(("Tumor", -5, 10), ("Normal", 20, 30), ("Stroma", 40, 50)))
    expected = before.copy()
    expected[:10, :10], expected[20:30, 20:30] = Mark.TUMOUR, Mark.BENIGN
    assert np.array_equal(marks_of(corrected), expected)
    assert said.splitlines()[1:] == ["As tumour: 'Tumor'.", "As benign: 'Normal'.", "Left out: 'Stroma'."]
    Corrections(corrected.path).undo()
    assert np.array_equal(marks_of(corrected), before)


def test_inner_outlines_win_and_an_unknown_class_is_not_cleared(make_result, marks_of, geojson):
    result = make_result()
    squares = ("Benign", 20, 30), ("Tumor", 10, 40), ("CaP", 50, 60), ("Benign", 0, 100), ("Tissue", 0, 500)
    import_annotation(result, geojson(*squares))
    assert marks_of(result).diagonal()[[5, 15, 25, 55, 70, 200]].tolist() == [2, 1, 2, 0, 2, 0]


def test_unclassified_outlines_are_tumour_only_when_there_are_no_classes(make_result, marks_of, geojson):
    alone, mixed = make_result(), make_result()
    import_annotation(alone, geojson((None, 0, 10)))
    import_annotation(mixed, geojson((None, 0, 10), ("Tumor", 20, 30)))
    assert (marks_of(alone)[5, 5], marks_of(mixed)[5, 5]) == (Mark.TUMOUR, Mark.NONE)


def test_the_user_chooses_among_unknown_classes(make_result, marks_of, geojson):
    result, path = make_result(), geojson(("G3", 0, 10), ("G0", 20, 30))
    with pytest.raises(ExchangeError, match="It has 'G3', 'G0'"):
        import_annotation(result, path)
    with pytest.raises(SettingsError, match="no class 'G4'"):
        import_annotation(result, path, tumour=["G4"])
    with pytest.raises(SettingsError, match="both"):
        import_annotation(result, path, tumour=["G3"], benign=["G3"])
    import_annotation(result, path, tumour=["g3"], benign=["G0"])
    assert marks_of(result).diagonal()[[5, 25]].tolist() == [Mark.TUMOUR, Mark.BENIGN]


@pytest.mark.parametrize("off", [(700, 800), (500, 5000)])
def test_one_outline_off_the_slide_refuses_the_file(make_result, marks_of, geojson, off):
    result = make_result()
    with pytest.raises(ExchangeError, match=r"1 of 2 outlines .* off this slide"):
        import_annotation(result, geojson(("Tumor", 0, 10), ("Tumor", *off)))
    assert not marks_of(result).any()


@pytest.mark.parametrize(("format", "name"), [("geojson", "a.json"), ("mask", "a.png")])
def test_the_export_of_a_clean_slide_comes_back_as_nothing(make_result, tmp_path, format, name):
    export(make_result(0), format, tmp_path / name)
    assert "nothing was imported" in import_annotation(make_result(), tmp_path / name)


def square(scale=1):
    mask = np.zeros((600 // scale, 900 // scale), np.uint8)
    mask[120 // scale : 240 // scale, 360 // scale : 480 // scale] = 1
    return mask


def png(pixels):
    return lambda path: Image.fromarray(pixels).save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("ones.png", png(square())),
        ("small.PNG", png(square(12) * 255)),
        ("bits.png", png(square(3) > 0)),
        ("deep.png", png(square(3).astype(np.uint16) * 65535)),
        ("red.bmp", png(square(3)[..., None] * np.uint8([255, 0, 0]))),
        ("clear.png", png(np.dstack([square(3) * 0 + 255] * 3 + [square(3) * 255]))),
        ("palette.png", lambda path: Image.fromarray(square(3) * 255).quantize(2).save(path)),
        ("lossy.jpg", png(square(3) * 255)),
        ("fine.jpg", lambda path: Image.fromarray(square(4) * 255).save(path, quality=98)),
        ("unknown.png", png(np.where(square(), 255, 128).astype(np.uint8))),
        ("labels.tif", lambda path: tifffile.imwrite(path, square().astype(np.int32), tile=(64, 64))),
        ("float.tiff", lambda path: tifffile.imwrite(path, square(2).astype(np.float32))),
    ],
)
def test_masks_as_people_save_them(make_result, marks_of, tmp_path, name, write):
    result = make_result()
    write(tmp_path / name)
    import_annotation(result, tmp_path / name)
    assert np.array_equal(marks_of(result), square() * Mark.TUMOUR)


def test_a_mask_of_several_values_needs_a_choice(make_result, marks_of, tmp_path):
    result = make_result()
    Image.fromarray(square() + 1).save(tmp_path / "a.png")
    with pytest.raises(ExchangeError, match="It has '1', '2'"):
        import_annotation(result, tmp_path / "a.png")
    import_annotation(result, tmp_path / "a.png", tumour=["2"], benign=["1"])
    assert np.array_equal(marks_of(result), np.where(square(), Mark.TUMOUR, Mark.BENIGN))


def test_pictures_that_are_no_mask_of_this_slide(make_result, marks_of, tmp_path, monkeypatch):
    result = make_result()
    Image.fromarray(square().T.copy()).save(tmp_path / "turned.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)).save(
        tmp_path / "photo.png"
    )
    export(result, "probability", tmp_path / "probability.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:999])
    (tmp_path / "empty.tif").touch()
    cases = {
        "turned.png": "smaller copy",
        "photo.png": "not a mask",
        "probability.png": "not a mask",
        "cut.png": "damaged",
        "empty.tif": "damaged",
        "absent.png": "No such file",
        "a.docx": "not an annotation",
    }
    for name, words in cases.items():
        with pytest.raises(ExchangeError, match=words):
            import_annotation(result, tmp_path / name)
    monkeypatch.setattr(mask_file, "MAX_UNTILED_PIXELS", 100)
    with pytest.raises(ExchangeError, match="tiled TIFF"):
        import_annotation(result, tmp_path / "photo.png")
    assert not marks_of(result).any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "tiled.tif", "strips.tif"])
def test_a_damaged_mask_imports_or_gets_a_sentence(make_result, tmp_path, name):
    result, path, random = make_result(), tmp_path / name, np.random.default_rng(0)
    if name.endswith("png"):
        Image.fromarray(square(30)).save(path)
    else:
        tifffile.imwrite(path, square(30), compression="zlib", tile=(16, 16) if "tiled" in name else None)
    whole, refused = np.fromfile(path, np.uint8), 0
    for _ in range(150):
        damaged = whole.copy()
        damaged[random.integers(0, len(whole), 2)] = random.integers(0, 256, 2)
        damaged.tofile(path)
        try:
            Import(result, path)
        except ExchangeError as error:
            refused += name in str(error)
    assert refused > 30
