"""No label is guessed, wherever a file states it."""

import json

import pytest
import shapely

from napari_hcrf.exchange.export.outlines import CLASSES
from napari_hcrf.exchange.importing.names import meaning
from napari_hcrf.exchange.importing.outline import Placement
from napari_hcrf.exchange.importing.outline_file import OutlineFile
from napari_hcrf.review.known import Known
from napari_hcrf.store.stamps import Mark

NAMES = {
    Known.TUMOUR: ["TUMOUR", " tumor\n", "Signet-ring cell\u00a0carcinoma", "Adeno Carcinoma", "Abnormal."],
    Known.BENIGN: ["NonTumor", "non_tumour", "Normal  mucosa", "cancer_free"],
    Known.DYSPLASIA: ["High-grade dysplasia", "low grade dysplasia"],
    Known.UNSURE: ["Not sure"],
    None: [
        *("Non-signet ring carcinoma", "HER2 negative", "No. 1 tumor", "Tumor absent", "r/o carcinoma"),
        *("False positive tumor", "tumor_adjacent_normal", "not_normal", "cancer?", "Tumor -", "-tumor"),
        *("Tumor 0", "Tumor: Negative", "Negative", "no dysplasia", "Stroma", "非tumor", ""),
    ],
}


@pytest.mark.parametrize("known", NAMES)
def test_only_a_whole_name_is_known(known):
    assert {name: meaning(name) for name in NAMES[known]} == dict.fromkeys(NAMES[known], known)


def test_exported_classes_are_known():
    assert {meaning(name): name for name in CLASSES.values()} == CLASSES


@pytest.fixture
def defaults(tmp_path):
    def defaults(name, text):
        (tmp_path / name).write_text(text)
        return OutlineFile(tmp_path / name, Placement((100, 100))).defaults

    return defaults


def features(*stated):
    geometry = shapely.box(0, 0, 9, 9).__geo_interface__
    return json.dumps([{"type": "Feature", "geometry": geometry, "properties": each} for each in stated])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"objectType": "annotation", "isLocked": True}, {"Unclassified": Mark.TUMOUR}),
        ({"name": "ulcer"}, {"ulcer": None}),
        ({"object_type": "tma_core"}, {}),
        ({"objectType": "tmaCore", "name": "A-1"}, {}),
        ({"objectType": "tile"}, {"Unclassified tile": None}),
        ({"label": "Benign"}, {"Benign": Mark.BENIGN}),
        ({"classification": {"color": [0, 0, 255]}}, {"Unnamed class": None}),
        ({"class": 0}, {"0": None}),
        ({"tumor": False}, {"tumor: False": None}),
        ({"metadata": {"ANNOTATION_DESCRIPTION": "ulcer"}}, {"ulcer": None}),
        ({"classification": "Tumor", "name": "Largest", "origin": "A"}, {"Tumor": Mark.TUMOUR}),
        ({"classification": "Tumor", "name": "benign"}, {"Tumor / benign": None}),
    ],
)
def test_what_geojson_states(defaults, stated, expected):
    assert defaults("a.json", features(stated)) == expected


def test_colours_that_differ_may_be_classes(defaults):
    red, green = {"color": [255, 0, 0]}, {"color": [0, 255, 0]}
    assert list(defaults("a.json", features(red, red)).values()) == [Mark.TUMOUR]
    assert list(defaults("a.json", features(red, green)).values()) == [None, None]


@pytest.mark.parametrize(
    ("layer", "text", "attribute", "expected"),
    [
        ("", "", "", {"Unclassified": Mark.TUMOUR}),
        ("", "", "Benign", {"Benign": Mark.BENIGN}),
        ("Layer 1", "Benign", "", {"Benign": Mark.BENIGN}),
        ("Tumor", "2", "carcinoma", {"Tumor": Mark.TUMOUR}),
        ("Reader A", "Benign", "", {"Reader A / Benign": None}),
        ("Tumor", "r/o", "", {"Tumor / r/o": None}),
        ("Tumor", "", "Benign", {"Tumor / Benign": None}),
    ],
)
def test_what_imagescope_states(defaults, layer, text, attribute, expected):
    region = f"""<Region Type="1" Text="{text}"><Attributes><Attribute Name="1" Value="{attribute}"/>
        </Attributes><Vertices><Vertex X="0" Y="0"/><Vertex X="9" Y="9"/></Vertices></Region>"""
    xml = f'<Annotations><Annotation Name="{layer}"><Regions>{region}</Regions></Annotation></Annotations>'
    assert defaults("a.xml", xml) == expected


def test_what_an_svg_states(defaults):
    shape = '<polygon id="polygon7" points="0,0 9,0 9,9"/>'
    assert defaults("a.svg", f"<svg>{shape}</svg>") == {"Unclassified": Mark.TUMOUR}
    assert defaults("a.svg", f'<svg><g id="normal">{shape}</g></svg>') == {"normal": Mark.BENIGN}


def test_plain_real_files_need_no_question(shared_data):
    paths = [
        *shared_data.glob("more/outlines/*"),
        *shared_data.glob("bot/svg/*"),
        *shared_data.glob("formats/wsiprocess/*.xml"),
    ]
    assert len(paths) > 12
    assert all(all(OutlineFile(path, Placement((2048, 2048))).defaults.values()) for path in paths)
