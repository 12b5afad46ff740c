import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_hcrf.exchange.export import export, tracing
from napari_hcrf.exchange.importing import import_annotation
from napari_hcrf.exchange.palette import OUTLINED
from napari_hcrf.geometry import Box
from napari_hcrf.geometry.raster import Raster
from napari_hcrf.review.reading import Reading
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp


def kinds(result):
    return Reading(result).plane(OUTLINED).read(Box.of(result.record.shape))


def by_class(path):
    found = {}
    for feature in json.loads(path.read_text())["features"]:
        properties = feature["properties"]
        found.setdefault(properties["classification"]["name"], []).append(
            (shapely.geometry.shape(feature["geometry"]), properties["measurements"])
        )
    return found


def test_geojson_has_classes_holes_and_measurements(corrected, tmp_path):
    export(corrected, "geojson", tmp_path / "a.geojson")
    found = by_class(tmp_path / "a.geojson")
    ((ring, measured),) = found["Tumor: Predicted"]
    assert ring.equals(
        shapely.box(100, 100, 400, 300) - shapely.box(150, 150, 200, 200) - shapely.box(350, 100, 400, 150)
    )
    assert measured == {"Area mm^2": 0.01375, "Mean probability": 0.95}
    assert [shape.bounds for shape, _ in found["Tumor"]] == [(700, 400, 750, 450), (899, 599, 900, 600)]
    assert [shape.area for shape, _ in found["Benign"]] == [2500]


def test_geojson_outlines_what_was_not_analysed(make_result, tmp_path):
    export(make_result(0, region=Region.of(Box(0, 0, 299, 900))), "geojson", tmp_path / "a.geojson")
    assert by_class(tmp_path / "a.geojson")["Not analysed"][0][0].bounds == (0, 300, 900, 600)


@pytest.mark.parametrize(("format", "name"), [("geojson", "a.geojson"), ("asap", "a.xml")])
def test_noise_goes_out_valid_and_comes_back_the_same(make_result, tmp_path, monkeypatch, format, name):
    """Noise has every awkward case: single pixels, holes that touch, corners that meet across windows."""
    monkeypatch.setattr(tracing, "_WINDOW_PX", 128)
    random = np.random.default_rng(0)
    probability = np.zeros((240, 360), int)
    probability[20:70, 20:70] = 900 * (random.random((50, 50)) < 0.7)
    result, fresh = make_result(probability), make_result(0)
    Corrections(result.path).add("paint", [Stamp(110, 110, 1, random.integers(0, 3, (35, 35)))])
    export(result, format, tmp_path / name)
    import_annotation(fresh, tmp_path / name)
    assert np.array_equal(kinds(fresh), kinds(result))
    if format == "geojson":
        assert all(shape.is_valid for shapes in by_class(tmp_path / name).values() for shape, _ in shapes)


@pytest.mark.parametrize(
    ("format", "name"),
    [("geojson", "a.json"), ("asap", "a.xml"), ("mask", "a.png"), ("mask", "a.ome.tif"), ("mask", "a.tif")],
)
def test_a_prediction_that_comes_back_is_unreviewed_and_replaces_no_edit(
    make_result, marks_of, tmp_path, format, name
):
    source, other = make_result(), make_result(0)
    export(source, format, tmp_path / name)
    Corrections(other.path).add("paint", [Stamp(100, 100, 10, np.full((1, 1), Mark.BENIGN))])
    for result in (source, other):
        assert "unreviewed" in import_annotation(result, tmp_path / name)
    assert not marks_of(source).any()
    assert np.bincount(marks_of(other).ravel()).tolist()[1:] == [0, 100, 57_400]


def test_asap_counts_from_the_canvas_and_qupath_from_the_scanned_area(make_result, slide_path, tmp_path):
    slide = open_slide(slide_path)
    slide.source.origin = 1000, 5000
    result, fresh = make_result(slide=slide), make_result(0, slide=slide)
    export(result, "asap", tmp_path / "a.xml")
    export(result, "geojson", tmp_path / "a.json")
    corners = [
        (int(point.get("X")), int(point.get("Y")))
        for point in ElementTree.parse(tmp_path / "a.xml").iter("Coordinate")
    ]
    assert min(corners) == (5100, 1100)
    assert by_class(tmp_path / "a.json")["Tumor: Predicted"][0][0].bounds == (100, 100, 400, 300)
    import_annotation(fresh, tmp_path / "a.xml")
    assert np.array_equal(kinds(fresh), kinds(result))


@given(st.integers(0, 999), st.sampled_from([1, 3, (0.7, 2.2)]))
def test_a_pixel_is_inside_when_its_centre_is(seed, step):
    corners = np.random.default_rng(seed).uniform(-20, 80, (9, 2))
    shape = shapely.make_valid(shapely.Polygon(corners), method="structure")
    box, (down, across) = Box(3, -2, 30, 25), np.broadcast_to(step, 2)
    rows, columns = np.mgrid[3:30, -2:25] + 0.5
    assert np.array_equal(
        Raster([shape]).read(box, step), shapely.contains_xy(shape, columns * across, rows * down)
    )
