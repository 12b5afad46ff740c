import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from napari_hcrf.errors import ExchangeError, SettingsError
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.importing import Import, import_annotation, mask_file, undo_import
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import GLASS, TISSUE
from napari_hcrf.store.stamps import Mark, Stamp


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
    path = geojson(("Tumor", -5, 10), ("Normal", 20, 30), ("Stroma", 40, 50))
    said = import_annotation(corrected, path, skip=["stroma"])
    expected = before.copy()
    expected[:10, :10], expected[20:30, 20:30] = Mark.TUMOUR, Mark.BENIGN
    assert np.array_equal(marks_of(corrected), expected)
    assert said.splitlines()[1:] == ["As tumour: 'Tumor'.", "As benign: 'Normal'.", "Left out: 'Stroma'."]
    Corrections(corrected.path).undo()
    assert np.array_equal(marks_of(corrected), before)


def test_inner_outlines_win_and_an_unknown_class_is_not_cleared(make_result, marks_of, geojson):
    result = make_result()
    squares = ("Benign", 20, 30), ("Tumor", 10, 40), ("CaP", 50, 60), ("Benign", 0, 100), ("Tissue", 0, 500)
    import_annotation(result, geojson(*squares), skip=["CaP", "Tissue"])
    assert marks_of(result).diagonal()[[5, 15, 25, 55, 70, 200]].tolist() == [2, 1, 2, 0, 2, 0]


def test_unclassified_outlines_are_tumour_only_when_there_are_no_classes(make_result, marks_of, geojson):
    alone, mixed = make_result(), make_result()
    import_annotation(alone, geojson((None, 0, 10)))
    with pytest.raises(ExchangeError, match="mean: 'Unclassified'"):
        import_annotation(mixed, geojson((None, 0, 10), ("Tumor", 20, 30)))
    assert marks_of(alone)[5, 5] == Mark.TUMOUR and not marks_of(mixed).any()


def test_the_user_chooses_among_unknown_classes(make_result, marks_of, geojson):
    result, path = make_result(), geojson(("G3", 0, 10), ("G0", 20, 30))
    with pytest.raises(ExchangeError, match="mean: 'G3', 'G0'"):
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


def test_naming_classes_takes_only_those(make_result, marks_of, geojson):
    result, path = make_result(), geojson(("Tumor", 0, 10), ("G1", 20, 30), ("G2", 40, 50), ("G3", 60, 70))
    with pytest.raises(ExchangeError, match="mean: 'G2', 'G3'"):
        import_annotation(result, path, skip=["G1"])
    import_annotation(result, path, dysplasia=["G1"], unsure=["g 2"])
    assert marks_of(result).diagonal()[[5, 25, 45, 65]].tolist() == [0, Mark.DYSPLASIA, Mark.UNSURE, 0]


def files_of(result):
    return {path: path.read_bytes() for path in result.path.rglob("*") if path.is_file()}


def test_a_preview_and_a_refusal_change_no_file(corrected, geojson):
    before = files_of(corrected)
    said = import_annotation(corrected, geojson(("Tumor", 0, 200), ("G3", 300, 310)), preview=True)
    assert said.splitlines()[1:] == ["As tumour: 'Tumor' (0.01 mm²).", "To be asked about: 'G3'."]
    for refused in (("G3", 0, 10), ("Tumor", 700, 800)):
        with pytest.raises(ExchangeError):
            import_annotation(corrected, geojson(refused))
    with pytest.raises(ExchangeError, match="no import to undo"):
        undo_import(corrected)
    assert files_of(corrected) == before


def test_undo_takes_back_one_import_and_keeps_later_work(make_result, marks_of, geojson, tmp_path):
    result = make_result()
    import_annotation(result, geojson(("Tumor", 0, 10)).rename(tmp_path / "first.json"))
    import_annotation(result, geojson(("Benign", 20, 30)))
    Corrections(result.path).add("paint", [Stamp(5, 5, 1, np.uint8([[Mark.UNSURE]]))])
    with pytest.raises(ExchangeError, match="'B' has no import"):
        undo_import(result, reader="B")
    assert undo_import(result, "moved/first.json") == "Took back the import of first.json."
    assert marks_of(result).diagonal()[[2, 5, 25]].tolist() == [0, Mark.UNSURE, Mark.BENIGN]
    undo_import(result)
    assert np.count_nonzero(marks_of(result)) == 1


@pytest.mark.parametrize(("format", "name"), [("geojson", "a.json"), ("asap", "a.xml"), ("mask", "a.png")])
def test_dysplasia_and_unsure_come_back(make_result, marks_of, tmp_path, format, name):
    source, fresh = make_result(0, unreadable=Box(200, 200, 220, 220)), make_result(0)
    Corrections(source.path).add("paint", [Stamp(10, 10, 20, np.uint8([[Mark.DYSPLASIA, Mark.UNSURE]]))])
    export(source, format, tmp_path / name)
    import_annotation(fresh, tmp_path / name)
    assert np.array_equal(marks_of(fresh), marks_of(source))


@pytest.mark.parametrize("kind", ["csv", "spreadsheet", "geojson", "old geojson"])
def test_wsinfers_tiles_are_predictions_by_their_probability(make_result, marks_of, tmp_path, kind):
    result, path = make_result(0), tmp_path / ("a.json" if "json" in kind else "a.csv")
    lines, features = ["minx,miny,width,height,prob_Other,prob_Tumor"], []
    for at, chance in ((0, 0.98), (50, 0.001), (100, 0.4)):
        lines.append(f"{at},0,50,50,{1 - chance},{chance}")
        measured = {"prob_Other": 1 - chance, "prob_Tumor": chance}
        if kind == "old geojson":
            measured = [{"name": name, "value": value} for name, value in measured.items()]
        geometry = shapely.box(at, 0, at + 50, 50).__geo_interface__
        features.append({"geometry": geometry, "properties": {"measurements": measured}})
    text = json.dumps(features) if "json" in kind else "\n".join(lines)
    path.write_text(text.replace(",", ";").replace(".", ",") if kind == "spreadsheet" else text)
    import_annotation(result, path)
    assert marks_of(result)[25, [25, 75, 125]].tolist() == [Mark.MODEL_TUMOUR, 0, 0]


def test_tiles_of_a_model_for_something_else_are_asked_about(make_result, tmp_path):
    (tmp_path / "a.csv").write_text("minx,miny,width,height,prob_notils,prob_tils\n0,0,9,9,0.1,0.9")
    assert Import(make_result(), tmp_path / "a.csv").defaults == {"tils": None}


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


def indexed(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette([value for colour in colours for value in colour])
    return image


WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (200, 0, 0)


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(255 - square(3) * 255),
        Image.fromarray(1 - square(3)),
        indexed(square(3), WHITE, BLACK),
        indexed(1 - square(3), BLACK, WHITE),
    ],
)
def test_an_inverted_mask_is_asked_about(make_result, marks_of, tmp_path, image):
    result = make_result()
    image.save(tmp_path / "a.png")
    with pytest.raises(ExchangeError, match=r"97% of the image tumour, so it may be inverted"):
        import_annotation(result, tmp_path / "a.png")
    import_annotation(result, tmp_path / "a.png", tumour=["0"])
    assert np.array_equal(marks_of(result), square() * Mark.TUMOUR)


def test_it_is_the_glass_that_tells_an_inverted_mask(slide_path, set_predictions, tmp_path):
    with open_slide(slide_path) as slide:
        result, tissue = Result.for_slide(tmp_path / "store", slide), np.zeros((240, 360), bool)
    tissue[:, :270] = True
    content = np.where(tissue, TISSUE, GLASS).astype(np.uint16)
    run = set_predictions(
        result,
        np.zeros_like(content),
        (2.5, 2.5),
        lambda every: every,
        key="set",
        tile_px=128,
        content=content,
    )
    run.note_request(None, None)
    for drawn, mark in ((tissue, Mark.TUMOUR), (~tissue, None)):
        Image.fromarray(drawn).save(tmp_path / "a.png")
        assert Import(result, tmp_path / "a.png").defaults["255"] == mark


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_index_0_is_the_background_though_it_is_shown_white(make_result, marks_of, tmp_path, name):
    result = make_result()
    indexed(square(3) * 0, WHITE, RED).save(tmp_path / name)
    assert "nothing was imported" in import_annotation(result, tmp_path / name)
    indexed(square(3), WHITE, RED).save(tmp_path / name)
    import_annotation(result, tmp_path / name)
    assert np.array_equal(marks_of(result), square() * Mark.TUMOUR)


def numbered(count):
    objects = np.zeros((600, 900), int)
    for number in range(count):
        top, left = np.multiply(divmod(number, 30), 30)
        objects[top : top + 12, left : left + 12] = number + 1
    return objects


@pytest.mark.parametrize(
    ("count", "name", "kind"),
    [
        (40, "a.png", "u1"),
        (255, "a.png", "u1"),
        (400, "a.png", "u2"),
        (400, "a.tif", "f4"),
        (60, "p.png", "u1"),
    ],
)
def test_a_mask_that_numbers_its_objects(make_result, marks_of, tmp_path, count, name, kind):
    result, objects = make_result(), numbered(count).astype(kind)
    colours = np.random.default_rng(0).integers(0, 256, (256, 3)).tolist()
    (indexed(objects, *colours) if name == "p.png" else Image.fromarray(objects)).save(tmp_path / name)
    import_annotation(result, tmp_path / name)
    assert np.array_equal(marks_of(result), (objects > 0) * Mark.TUMOUR)


def test_a_few_numbers_may_be_classes_and_are_named_as_a_range(make_result, marks_of, tmp_path):
    result = make_result()
    Image.fromarray(numbered(12).astype(np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(ExchangeError, match="1-12 names them all"):
        import_annotation(result, tmp_path / "a.png")
    import_annotation(result, tmp_path / "a.png", tumour=["1-12"])
    assert np.array_equal(marks_of(result), (numbered(12) > 0) * Mark.TUMOUR)


@pytest.mark.parametrize("kind", ["u1", "f4"])
def test_a_heat_map_is_not_taken_for_a_persons_mask(make_result, tmp_path, kind):
    heat = np.zeros((60, 90))
    heat[10:30, 10:40] = np.random.default_rng(0).random((20, 30))
    tifffile.imwrite(tmp_path / "a.tif", (heat * (255 if kind == "u1" else 1)).astype(kind))
    with pytest.raises(ExchangeError, match="map of probabilities"):
        import_annotation(make_result(), tmp_path / "a.tif")


def test_a_mask_of_several_values_needs_a_choice(make_result, marks_of, tmp_path):
    result = make_result()
    Image.fromarray(square() + 1).save(tmp_path / "a.png")
    with pytest.raises(ExchangeError, match="mean: '1', '2'"):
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
