import gzip
import json
import re
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.importing import outlines
from napari_hcrf.exchange.importing.outline import Placement
from napari_hcrf.exchange.importing.outlines import read_outlines

FRAME = Placement((100, 200), spacing_um=(0.5, 0.25), centre_nm=(-1000, 8000))

# Each holds the rectangle from x 10, y 20 to x 50, y 40.
RING = "[[10, 20], [50, 20], [50, 40], [10, 40], [10, 20]]"
POLYGON = f'{{"type": "Polygon", "coordinates": [{RING}]}}'
FILES = {
    "old.json": f"""[{{"type": "Feature", "id": "PathAnnotationObject", "geometry": {POLYGON},
        "properties": {{"classification": {{"name": "Tumor", "colorRGB": -1}}, "measurements": []}}}}]""",
    "new.geojson": f"""{{"type": "FeatureCollection", "features": [{{"type": "Feature",
        "geometry": {{"type": "MultiPolygon", "coordinates": [[{RING}]]}},
        "properties": {{"objectType": "annotation", "name": "A",
        "classification": {{"names": ["Tumor"]}}}}}}]}}""",
    "asap.xml": """<ASAP_Annotations><Annotations><Annotation Type="Polygon" PartOfGroup="Tumor"><Coordinates>
        <Coordinate Order="0" X="10,0" Y="20"/><Coordinate Order="2" X="50" Y="40"/>
        <Coordinate Order="1" X="50" Y="20"/><Coordinate Order="3" X="10" Y="4e1"/>
        </Coordinates></Annotation></Annotations></ASAP_Annotations>""",
    "aperio.xml": """<Annotations><Annotation Id="1" Name="Tumor"><Regions><Region Type="1" NegativeROA="0">
        <Vertices><Vertex X="10" Y="20"/><Vertex X="50" Y="40"/></Vertices></Region>
        </Regions></Annotation></Annotations>""",
    "halo.annotations": """<Annotations><Annotation Name="Tumor"><Regions><Region Type="Rectangle">
        <Vertices><V X="10" Y="20"/><V X="50" Y="40"/></Vertices></Region>
        </Regions></Annotation></Annotations>""",
    "dsa.json": """{"name": "Reader A", "elements": [{"type": "rectangle", "group": "Tumor",
        "center": [30, 30, 0], "width": 40, "height": 20, "rotation": 0}]}""",
    "tiles.csv": "minx,miny,width,height,prob_other,prob_tumor\n10,20,40,20,0.25,0.75\n",
    "slide.ndpi.ndpa": """<annotations><ndpviewstate id="1"><title>Tumor</title><x>0</x><y>0</y>
        <annotation type="freehand"><closed>1</closed><pointlist>
        <point><x>-14500</x><y>-16000</y></point><point><x>-4500</x><y>-16000</y></point>
        <point><x>-4500</x><y>-6000</y></point><point><x>-14500</x><y>-6000</y></point>
        </pointlist></annotation></ndpviewstate></annotations>""",
    "large.svg": """<svg xmlns="http://www.w3.org/2000/svg" width="400" height="200"><defs/>
        <g><polygon points="20,40 100,40 100,80 100,80 20,80"/></g></svg>""",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlines")

    def read(name, text, encoding="utf-8", placement=FRAME):
        (folder / name).write_text(text, encoding=encoding)
        return read_outlines(folder / name, placement)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_every_dialect_gives_the_same_rectangle(read, name, encoding):
    if (name, encoding) == ("tiles.csv", "utf-16"):
        with pytest.raises(ExchangeError, match="Save it as UTF-8"):
            read(name, FILES[name], encoding)
        return
    (outline,) = read(name, FILES[name], encoding)
    assert (outline.geometry.bounds, outline.geometry.area) == ((10, 20, 50, 40), 800)
    assert outline.label.title() == ("Unclassified" if name.endswith("svg") else "Tumor")


def test_imagescope_negative_regions_are_holes_that_may_hold_islands(read):
    def region(low, high, negative=0, kind=1):
        corners = f'<Vertex X="{low}" Y="{low}"/><Vertex X="{high}" Y="{high}"/>'
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{corners}</Vertices></Region>'

    regions = (
        region(0, 50) + region(10, 40, 1) + region(20, 30) + region(60, 80, kind=2) + region(0, 9, kind=4)
    )
    found = read("a.xml", f"<Annotations><Annotation><Regions>{regions}</Regions></Annotation></Annotations>")
    assert [outline.geometry.area for outline in found] == pytest.approx([1600, 100, 314, 0], abs=0.5)


def test_a_hand_that_crosses_its_own_line_keeps_both_loops(read):
    (outline,) = read("a.json", '{"type": "Polygon", "coordinates": [[[0, 0], [10, 10], [10, 0], [0, 10]]]}')
    assert outline.geometry.is_valid and outline.geometry.area == 50


def test_cells_inside_an_annotation_are_predictions(read):
    cell = f'{{"geometry": {POLYGON}, "properties": {{"objectType": "cell"}}}}'
    found = read("a.json", f'{{"geometry": {POLYGON}, "properties": {{"childObjects": [{cell}]}}}}')
    assert [outline.predicted for outline in found] == [False, True]


TANGLE = json.dumps({"type": "Polygon", "coordinates": [np.random.default_rng(0).random((3000, 2)).tolist()]})


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.json", " \n", "is empty"),
        ("a.json", FILES["old.json"][:-9], "not valid JSON at line 2"),
        ("a.json", '{"name": "settings"}', "not laid out as outlines"),
        ("a.json", "[" * 100_000 + "]" * 100_000, "not laid out as outlines"),
        ("a.json", POLYGON.replace("50", "NaN"), "not a place"),
        ("a.json", TANGLE, "crosses itself"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "a.json">]><Annotations>&b;</Annotations>', "entities"),
        ("a.xml", '<!DOCTYPE a [<!ATTLIST a b CDATA "c">]><Annotations/>', "defaults"),
        ("a.xml", f'<Annotations xmlns="{"a" * 999}"/>', "defaults"),
        ("a.csv", "image,label\na,b", "needs a header"),
        ("a.csv", FILES["tiles.csv"].replace("0.75", "75"), "not from 0 to 1, at line 2"),
        ("a.csv", FILES["tiles.csv"].replace("0.75", "0,75"), "more values"),
        ("a.csv", FILES["tiles.csv"].replace("10,", "1.050,"), "thousands"),
        ("a.csv", "minx,miny,width,height,prob_notumor\n0,0,9,9,0.1", "no probability of tumour"),
        ("a.xml", "<html/>", "not from ASAP"),
        ("a.xml", FILES["asap.xml"].replace("4e1", "forty"), "'forty'"),
        ("a.svg", FILES["large.svg"].replace("<g>", '<g transform="scale(2)">'), "transforms"),
        ("a.svg", FILES["large.svg"].replace('"400"', '"200"'), "not the shape"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_a_sentence(read, name, text, words):
    with pytest.raises(ExchangeError, match=words):
        read(name, text)


def test_limits_and_the_wrong_slide(read, monkeypatch):
    with pytest.raises(ExchangeError, match="Hamamatsu"):
        read("a.ndpa", FILES["slide.ndpi.ndpa"], placement=Placement((100, 200)))
    monkeypatch.setattr(outlines, "MAX_TOKENS", 10)
    with pytest.raises(ExchangeError, match="too large"):
        read("a.json", POLYGON)


ODD = [
    "",
    "0",
    "-1",
    "1e308",
    "1e-320",
    "9" * 400,
    "NaN",
    "inf",
    "null",
    "true",
    "[]",
    "[[]]",
    "{}",
    '"x"',
    "\0",
    "é",
    "Polygon",
    "circle",
    "2",
]


@settings(max_examples=600)
@given(
    st.sampled_from(list(FILES)),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD)), min_size=1, max_size=3),
    st.sampled_from([r"-?\d+", r"\w+", r'"[^"]*"', r"\[[^][]*\]|<[^<>]*/>", r"\W"]),
)
def test_fuzzed_files_give_valid_polygons_or_a_sentence(read, name, edits, pattern):
    text = FILES[name]
    for place, odd in edits:
        if spans := [match.span() for match in re.finditer(pattern, text)]:
            start, stop = spans[place % len(spans)]
            text = text[:start] + odd + text[stop:]
    try:
        found = read(name, text)
    except ExchangeError as error:
        assert name in str(error)
    else:
        assert all(item.geometry.is_valid and item.geometry.geom_type.endswith("Polygon") for item in found)


def test_halos_shapes(read):
    def region(kind, low, high):
        corners = f'<V X="{low}" Y="{low}"/><V X="{high}" Y="{high}"/>'
        return f'<Region Type="{kind}"><Vertices>{corners}</Vertices></Region>'

    regions = region("Ellipse", 0, 20) + region("Ruler", 0, 50) + region("Pin", 5, 5)
    text = f'<Annotations><Annotation Name="Layer 1"><Regions>{regions}</Regions></Annotation></Annotations>'
    found = read("a.annotations", text)
    assert [outline.geometry.area for outline in found] == pytest.approx([314, 0, 0], abs=0.5)
    assert found[0].label == "Unclassified"


def test_the_digital_slide_archives_shapes(read):
    hole = [[20, 25, 0], [30, 25, 0], [30, 35, 0], [20, 35, 0]]
    elements = [
        {"type": "polyline", "closed": True, "points": json.loads(RING), "holes": [hole], "group": "G3"},
        {"type": "circle", "center": [50, 50, 0], "radius": 10, "label": {"value": "Benign"}},
        {"type": "ellipse", "center": [50, 50, 0], "width": 40, "height": 10},
        {"type": "rectangle", "center": [50, 50, 0], "width": 40, "height": 2, "rotation": np.pi / 4},
        {"type": "polyline", "points": hole},
        {"type": "point", "center": [1, 1, 0]},
    ]
    found = read("a.json", json.dumps([{"_id": "a", "annotation": {"name": "Case 1", "elements": elements}}]))
    assert [item.geometry.area for item in found] == pytest.approx([700, 314, 314, 80, 0, 0], abs=0.5)
    assert [item.label for item in found[:3]] == ["G3", "Benign", "Case 1"]
    assert shapely.contains_xy(found[3].geometry, 60, 60)
    with pytest.raises(ExchangeError, match="'heatmap'"):
        read("a.json", '{"elements": [{"type": "heatmap"}]}')


def test_wsinfer_counts_from_the_canvas(read):
    (tile,) = read("a.csv", FILES["tiles.csv"], placement=Placement((100, 200), origin=(20, 5)))
    assert tile.predicted and tile.geometry.bounds == (5, 0, 45, 20)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def test_compressed_files(tmp_path, monkeypatch):
    text, packed = FILES["new.geojson"], tmp_path / "a.geojson.GZ"
    packed.write_bytes(gzip.compress(text.encode()))
    archive = zipped(tmp_path / "a.zip", {"in/a.geojson": text, "__MACOSX/in/._a.geojson": "\0"})
    for path in (packed, archive):
        assert [(item.label, item.geometry.area) for item in read_outlines(path, FRAME)] == [("Tumor", 800)]
        with monkeypatch.context() as patch, pytest.raises(ExchangeError, match="too large"):
            patch.setattr(outlines, "MAX_BYTES", 50)
            read_outlines(path, FRAME)
        for damaged in (path.read_bytes()[:-30], text.encode()):
            path.write_bytes(damaged)
            with pytest.raises(ExchangeError, match="damaged"):
                read_outlines(path, FRAME)
    with pytest.raises(ExchangeError, match="holds 2 files"):
        read_outlines(zipped(archive, {"a.json": text, "b.json": text}), FRAME)


def test_real_files(shared_data):
    found = {
        path: read_outlines(path, Placement((2048, 2048)))
        for path in [
            *shared_data.glob("formats/*/*json"),
            *shared_data.glob("formats/*/*.xml"),
            *shared_data.glob("bot/svg/*"),
        ]
    }
    assert len(found) >= 13
    for path, outlines_ in found.items():
        assert outlines_[0].geometry.area > 0 and all(item.geometry.is_valid for item in outlines_)
        # ImageScope states each region's area itself.
        if stated := re.findall(r' Area="([\d.]+)"', path.read_text()):
            assert [item.geometry.area for item in outlines_] == pytest.approx(
                list(map(float, stated)), rel=0.01
            )
