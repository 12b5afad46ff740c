import sys

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.cli import main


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
        "Wrote a.geojson.\n",
    )
    assert "As tumour: 'Tumor'" in hcrf("import", fresh.path, "a.geojson")[1]
    hcrf("export", fresh.path, "--format", "mask", "--out", "m.png")
    assert np.array_equal(Image.open("m.png"), corrected_mask)
    assert hcrf("dataset", fresh.path.parent, "--out", "set") == (0, "Wrote 1 field to set.\n")
    hcrf("export", fresh.path.parent, corrected.path, "--format", "csv", "--out", "t.csv")
    assert len((tmp_path / "t.csv").read_bytes().splitlines()) == 3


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
    assert (status, said) == (2, "The mask format takes one result, not 2.\n")
