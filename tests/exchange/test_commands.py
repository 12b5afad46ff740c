import io
import json
import sys

import numpy as np
import pytest
import shapely
from PIL import Image

from napari_hcrf.cli import importing, main
from napari_hcrf.store.stamps import Mark


@pytest.fixture
def hcrf(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hcrf", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_out_in_and_on_to_a_data_set(hcrf, corrected, corrected_mask, make_result, tmp_path):
    fresh = make_result(0)
    assert hcrf("export", corrected.path, "--format", "geojson", "--out", "a.geojson") == (
        0,
        "Wrote a.geojson. Not reviewed: 99% of the tissue, with 95.7% of the tumour.\n",
    )
    assert "As tumour: 'Tumor'" in hcrf("import", fresh.path, "a.geojson")[1]
    hcrf("export", fresh.path, "--format", "mask", "--out", "m.png")
    assert np.array_equal(Image.open("m.png"), corrected_mask)
    assert hcrf("dataset", fresh.path.parent, "--out", "set") == (0, "Wrote 1 field to set.\n")
    hcrf("export", fresh.path.parent, corrected.path, "--format", "csv", "--out", "t.csv")
    assert len((tmp_path / "t.csv").read_bytes().splitlines()) == 3


@pytest.fixture
def classes(tmp_path):
    features = [
        {"geometry": shapely.box(at, at, at + 9, at + 9).__geo_interface__, "properties": {"name": name}}
        for at, name in ((0, "Tumor"), (20, "G3"), (40, "ulcer"))
    ]
    (tmp_path / "a.json").write_text(json.dumps(features))
    return "a.json"


def test_off_a_terminal_the_options_settle_a_doubt(hcrf, make_result, marks_of, classes):
    result = make_result()
    status, said = hcrf("import", result.path, classes)
    assert status == 1 and all(word in said for word in ("'G3', 'ulcer'", "--dysplasia", "--skip"))
    status, said = hcrf("import", result.path, classes, "--preview")
    assert status == 0 and "To be asked about: 'G3', 'ulcer'." in said and not marks_of(result).any()
    hcrf("import", result.path, classes, "--dysplasia", "G3", "--unsure", "ulcer")
    assert marks_of(result).diagonal()[[5, 25, 45]].tolist() == [0, Mark.DYSPLASIA, Mark.UNSURE]
    assert hcrf("import", result.path)[0] == hcrf("import", result.path, "--undo", "--preview")[0] == 2
    assert hcrf("import", result.path, "--undo") == (0, "Took back the import of a.json.\n")
    assert not marks_of(result).any()


def test_a_terminal_is_asked(hcrf, make_result, marks_of, classes, monkeypatch):
    result = make_result()
    monkeypatch.setattr(importing, "_is_on_terminal", lambda: True)
    monkeypatch.setattr(sys, "stdin", io.StringIO("dysplasia\n"))
    assert hcrf("import", result.path, classes)[0] == 1 and not marks_of(result).any()
    monkeypatch.setattr(sys, "stdin", io.StringIO("yes\nDysplasia\nskip\n"))
    assert hcrf("import", result.path, classes)[0] == 0
    assert marks_of(result).diagonal()[[5, 25, 45]].tolist() == [Mark.TUMOUR, Mark.DYSPLASIA, 0]


def test_a_region_is_x_y_width_height(hcrf, corrected):
    hcrf(
        "export",
        corrected.path,
        "--format",
        "overlay",
        "--out",
        "o.png",
        "--style",
        "outlines",
        "--region",
        700,
        400,
        50,
        20,
    )
    assert Image.open("o.png").getpixel((300, 100)) == (40, 40, 40)


def test_faults_end_on_one_sentence(hcrf, corrected, make_result, slide_path):
    status, said = hcrf("export", slide_path, "--format", "mask", "--out", "m.png")
    assert status == 1 and "is not a result" in said
    status, said = hcrf("export", corrected.path, make_result().path, "--format", "mask", "--out", "m.png")
    assert (status, said) == (2, "One mask file takes one result, not 2. Give a new folder as --out.\n")
