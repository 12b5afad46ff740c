"""GeoJSON is in QuPath's pixels, out and in, where those are not the slide's."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image

from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.export.folder import export_folder
from napari_hcrf.exchange.importing import import_annotation
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.result import Result

SQUARE = shapely.box(10, 5, 40, 25)


@pytest.fixture
def stored():
    pixels = np.full((60, 90, 3), 230, np.uint8)
    pixels[5:25, 10:40] = 0
    return pixels


@pytest.fixture
def outline(tmp_path):
    (tmp_path / "in.geojson").write_text(shapely.to_geojson(SQUARE))
    return tmp_path / "in.geojson"


def exported(path):
    return [
        shapely.geometry.shape(feature["geometry"]) for feature in json.loads(path.read_text())["features"]
    ]


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture(orientation, is_recorded, stored, outline, marks_of, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100)
    with open_slide(tmp_path / "a.jpg") as slide:
        result, is_dark = Result.for_slide(tmp_path, slide), slide.read(Box.of(slide.shape))[..., 0] < 100
    if not is_recorded:
        record = result.record.model_dump(mode="json", exclude={"orientation", "scenes"})
        (result.path / "result.json").write_text(json.dumps(record | {"format_version": 1}))
    import_annotation(result, outline)
    np.testing.assert_array_equal(marks_of(result), is_dark)
    export(result, "geojson", tmp_path / "out.json", only_marks=True)
    assert [each.equals(SQUARE) for each in exported(tmp_path / "out.json")] == [True]


def test_the_second_scene_of_a_czi(stored, outline, marks_of, tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        writer.write(np.full_like(stored, 230), location=(-100, 30), scene=0)
        writer.write(stored, location=(200, 70), scene=1)
    with open_slide(tmp_path / "a.czi") as slide:
        result, is_dark = Result.for_slide(tmp_path, slide), slide.read(Box.of(slide.shape))[..., 0] < 100
    for refused in (
        lambda: import_annotation(result, outline),
        lambda: export(result, "geojson", tmp_path / "a.json"),
    ):
        with pytest.raises(SettingsError, match="--scene"):
            refused()
    import_annotation(result, outline, scene=2)
    np.testing.assert_array_equal(marks_of(result), is_dark)
    export_folder([result], "geojson", tmp_path / "out", only_marks=True)
    assert exported(tmp_path / "out/a-scene-1.geojson") == []
    assert [each.equals(SQUARE) for each in exported(tmp_path / "out/a-scene-2.geojson")] == [True]
