"""The report, the table and the data set."""

import csv
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange import dataset
from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.table import write_csv
from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.region import Region
from napari_hcrf.store.stamps import Mark, Stamp

NORMAL = {"verdict": "normal", "reason": "nothing-found"}


class Page(HTMLParser):
    def __init__(self, result, out):
        super().__init__()
        self.tags, self.text = [], ""
        export(result, "report", out)
        self.feed(out.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_report_is_self_contained_and_keeps_a_note_as_text(corrected, tmp_path):
    note = '<script>x</script> {{ 7 * 7 }} & "胃癌"'
    change_opinion(corrected.path, verdict="review", note=note)
    page = Page(corrected, tmp_path / "r.html")
    for words in (
        note,
        "胃 slide.tif",
        "Carcinoma detected",
        "Uncertain",
        "0.97",
        "0.014 mm²",
        "partly reviewed",
        "lymphoma",
    ):
        assert words in page.text
    assert [found["src"][:11] for _, found in page.tags if "src" in found] == ["data:image/"] * 2
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}


def test_the_report_of_a_region_gives_the_slide_no_verdict(make_result, tmp_path):
    page = Page(make_result(0, region=Region.of(Box(0, 0, 50, 50)), **NORMAL), tmp_path / "r.html")
    for words in (
        "Only part of this slide",
        "No verdict for the slide",
        "only: No carcinoma detected",
        "Not analysed",
    ):
        assert words in page.text


def test_table(corrected, make_result, slide_path, tmp_path):
    Corrections(corrected.path).add("paint", [Stamp(0, 0, 100, np.full((1, 1), Mark.TUMOUR))])
    change_opinion(corrected.path, verdict="normal", note='=1+1,"a"\nb')
    partly = make_result(
        slide=replace(open_slide(slide_path), name="@a.svs"), region=Region.of(Box(0, 0, 9, 9)), **NORMAL
    )
    assert "2 of 3" in write_csv([corrected, partly, make_result(tiles=1)], tmp_path / "t.csv")
    whole, region, unfinished = rows(tmp_path / "t.csv")
    assert (whole["image"], whole["verdict"], whole["pathologist_verdict"]) == (
        "胃 slide.tif",
        "abnormal",
        "normal",
    )
    assert float(whole["corrected_tumour_area_mm2"]) == pytest.approx(0.014375 + 0.0025, abs=1e-5)
    assert (whole["note"], region["image"]) == ('\'=1+1,"a"\nb', "'@a.svs")
    assert [(row["analysis"], row["verdict"]) for row in (region, unfinished)] == [
        ("region", ""),
        ("unfinished", ""),
    ]


def test_a_data_set_holds_only_what_a_person_marked(corrected, make_result, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "FIELD_UM", 150)
    Corrections(corrected.path).add("import", [Stamp(400, 0, 100, np.full((1, 1), Mark.MODEL_TUMOUR))])
    assert write_dataset([corrected, corrected.path, make_result()], tmp_path / "set", mpp=1) == 2
    benign, tumour = rows(tmp_path / "set" / "index.csv")
    assert list(benign) == ["image", "mask", "label", "case", "split", "mpp", "reviewed"]
    assert list(benign.values())[2:] == ["normal", corrected.record.fingerprint[:20], "", "1", "yes"]
    assert tumour["label"] == "abnormal"
    expected = np.full((150, 150), 128)
    expected[50:75, 25:50] = 0
    assert np.array_equal(Image.open(tmp_path / "set" / benign["mask"]), expected)
    image, mask = (np.array(Image.open(tmp_path / "set" / tumour[column])) for column in ("image", "mask"))
    assert np.array_equal((mask == 255)[:-1], image[:-1, :, 0] < 135)


def test_a_data_set_needs_reviews_and_a_place_of_its_own(corrected, make_result, tmp_path):
    with pytest.raises(ExchangeError, match="Nothing has been reviewed"):
        write_dataset([make_result()], tmp_path / "set")
    assert not list(tmp_path.glob("*set"))
    (tmp_path / "set").mkdir()
    write_dataset([corrected], tmp_path / "set")
    assert rows(tmp_path / "set" / "index.csv")[0]["mpp"] == "0.92"
    with pytest.raises(ExchangeError, match="already holds"):
        write_dataset([corrected], tmp_path / "set")
