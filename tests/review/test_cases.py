"""Grouping slides into cases, and a case's verdict."""

import csv
import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from napari_hcrf.cli import app
from napari_hcrf.errors import ExchangeError, ResultError, SettingsError
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.table import write_csv
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.review.case_names import case_in_name
from napari_hcrf.review.case_table import LARGEST_MB, find_listed, read_case_table
from napari_hcrf.review.cases import Grouping, worst
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.result import Result


@pytest.fixture
def group(tmp_path):
    def group(*names):
        for name in names:
            (tmp_path / "slides" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "slides" / name).touch()
        slides = sorted(path for path in (tmp_path / "slides").rglob("*") if path.is_file())
        return Grouping(slides, tmp_path / "store")

    return group


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "cases.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "cases.csv"

    return table


def members(grouping):
    return {case.name: [slide.stem for slide in case.slides] + case.missing for case in grouping.cases}


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("S26-1234-A1.tif", "S26-1234"),
        ("S26-12345A1 HE.ome.tif", "S26-12345"),
        ("S26-1234.svs", "S26-1234"),
        ("SP-2026-001234_2 - 2026-01-04 10.15.00.ndpi", "SP-2026-001234"),
        ("2026_001234_B_2_HE.svs", "2026_001234"),
        ("2026-0104-A1.svs", "2026-0104"),
        ("26S01234 B.svs", "26S01234"),
        ("26-1234-A2.svs", "26-1234"),
        ("H1234-26_A1.mrxs", "H1234-26"),
        ("S2601234-A1.svs", "S2601234"),
    ],
)
def test_an_accession_number_names_the_case(name, case):
    assert case_in_name(Path(name)) == case


@pytest.mark.parametrize(
    "form",
    [
        *(
            "slide{}.tif",
            "IMG_000{}.jpg",
            "IMG_2026_0104_{}.jpg",
            "PXL_20260104_10150{}.jpg",
            "DSC_000{}.jpg",
        ),
        *("2026-01-04 10.15.0{}.ndpi", "2026_0104_00{}.tif", "20260104_10150{}.jpg", "Snap-12{}.czi"),
        *("tile_10_2048_{}.png", "x10_1024_{}.png", "HE_20_100_{}.tif", "test_00{}.tif", "S26-123{}-A1.tif"),
        *("S20260104_A{}.tif", "Image 01 001 {}.tif", "2026-01-0{}.tif"),
    ],
)
def test_unrelated_files_stay_apart(group, form):
    assert len(group(form.format(1), form.format(2)).cases) == 2


def test_one_name_in_two_folders_is_two_cases(group):
    grouping = group("a/he/1.tif", "b/he/1.tif", "b/he/2.tif")
    assert list(members(grouping)) == ["1.tif", "1.tif (2)", "2.tif"]
    grouping.cut_names("folder")
    assert list(members(grouping).values()) == [["1"], ["1", "2"]]


def test_a_case_is_cleared_only_if_every_slide_is():
    for verdicts in product(["abnormal", "review", "not-assessable", "normal", None], repeat=3):
        assert (worst(verdicts) == "normal") == (set(verdicts) == {"normal"})
        assert (worst(verdicts) == "abnormal") == ("abnormal" in verdicts)
    assert worst(["normal", None]) == worst([]) == "incomplete"
    assert worst([None, "review", "not-assessable"]) == "review"


def test_changes_are_kept_in_the_store(group, tmp_path):
    grouping = group("S26-1234-A1.tif", "s26_1234_B1.tif", "x_1.tif", "x_2.tif")
    assert members(grouping)["S26-1234"] == ["S26-1234-A1", "s26_1234_B1"]
    grouping.rename(grouping.cases[0], "First")
    grouping.rename(grouping.cases[0], " Second ")
    grouping.move([tmp_path / "slides/x_1.tif"], "second")
    grouping = group("S26-1234-C1.tif")  # A slide that comes later joins the renamed case.
    assert members(grouping) == {
        "Second": ["S26-1234-A1", "S26-1234-C1", "s26_1234_B1", "x_1"],
        "x_2.tif": ["x_2"],
    }
    grouping.put_back(grouping.slides)
    grouping.cut_names("1 part")
    assert members(group()) == {"S26": ["S26-1234-A1", "S26-1234-C1", "s26_1234_B1"], "x": ["x_1", "x_2"]}
    assert len(list((tmp_path / "slides").iterdir())) == 5
    with pytest.raises(SettingsError, match="name"):
        grouping.move(grouping.slides, " ")


def test_a_move_is_not_inherited_by_another_file_of_that_name(group):
    grouping = group("1.tif", "2.tif")
    grouping.move(grouping.slides[:1], "2.tif")
    assert members(group()) == {"2.tif": ["1", "2"]}
    grouping.slides[0].write_bytes(b"another scan")
    assert len(group().cases) == 2


def test_two_windows_keep_each_other_s_changes_and_a_newer_file_is_left_alone(group, tmp_path):
    first, second = group("1.tif", "2.tif"), group()
    first.move(first.slides[:1], "A")
    second.move(second.slides[1:], "B")
    assert members(group()) == {"A": ["1"], "B": ["2"]}
    kept = tmp_path / "store/cases.json"
    newer = json.dumps(json.loads(kept.read_text()) | {"format_version": 2})
    kept.write_text(newer)
    assert "newer" in group().caveat
    with pytest.raises(ResultError):
        group().cut_names("none")
    assert kept.read_text() == newer


@pytest.mark.parametrize(
    "text",
    [
        "slide,case\na.tif,007\nb.tif,É 2\n",
        "\ufeffsep=;\r\nMonday;;\r\n\r\nCase No.;Patient;File name\r\n007;x;a.tif\r\n;;\r\nÉ 2;y;b.tif",
        'Slide ID\tImage\tAccession #\r1\t"a.tif"\t 007 \r2\tb.tif\tÉ 2\t\r',
        "slide, case\n# a remark\na.tif, 007\nslide, case\na.tif,007\nb.tif, É 2\n",
    ],
)
def test_a_table_reads_as_people_save_it(table, text):
    assert read_case_table(table(text)) == {"a.tif": "007", "b.tif": "É 2"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.tif,1\n", "header"),
        ("slide,case\n", "no slides"),
        ("slide,case,Case ID\na,1,2\n", "two columns"),
        ("slide,case\na,1\nb,\n", "line 3 names no case"),
        ("slide,case\na,NA\n", "line 2 names no case"),
        ("slide,case\na,1\na,2\n", "line 3 puts a in 2"),
        ("slide,case\na,Roe, J\n", "more values"),
        ('slide,case\na,"1\nb,2\n', "quotation"),
        ("slide,case\na,2.02601E+11\n", "rounded"),
        ("slide,case\na,É\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(table, text, cause):
    with pytest.raises(SettingsError, match=cause):
        read_case_table(table(text))


def test_a_huge_table_is_refused(table):
    with pytest.raises(SettingsError, match="MB"):
        read_case_table(table(b"slide,case\n" + b"a,1\n" * LARGEST_MB * 250_000))


def test_a_row_finds_its_slide_by_the_end_of_its_path():
    slides = [Path(f"/in/{name}") for name in ("A.ome.tif", "b.svs", "p1/he.tif", "p2/he.tif")]
    rows = {"a": "1", r"D:\scans\B.svs": "2", r"p1\he.tif": "3", "/old/p2/he.tif": "4", "/old/p3/he.tif": "5"}
    assert find_listed(rows, slides) == (dict(zip(slides, "1234", strict=True)), {"/old/p3/he.tif": "5"})
    with pytest.raises(SettingsError, match="several folders"):
        find_listed({"he.tif": "1"}, slides)


def test_a_table_is_followed_and_its_missing_slide_holds_the_case(group, table):
    path = table("slide,case\n1.tif,A\n2.tif,A\n")
    group("1.tif", "2.tif", "S26-1234-A1.tif").use_table(path)
    assert group().cases[0].verdict(["normal"] * 2) == "normal"
    table("slide,case\n1.tif,A\n2.tif,A\n3.tif,A\n")
    grouping = group()
    grouping.rename(grouping.cases[0], "B")
    assert members(grouping) == {"B": ["1", "2", "3.tif"], "S26-1234": ["S26-1234-A1"]}
    assert grouping.cases[0].verdict(["normal"] * 2) == "incomplete"
    path.unlink()
    assert "cannot be read" in group().caveat
    assert members(group())["B"] == ["1", "2"]
    group().use_table(None)
    assert len(group().cases) == 3


@pytest.fixture
def judged(tmp_path, set_predictions):
    def judged(name, verdict):
        seed = len(list(tmp_path.glob("*.tif")))
        with open_slide(write_synthetic(tmp_path / name, (64, 64), seed=seed)) as slide:
            result = Result.for_slide(Settings().store, slide)
        run = set_predictions(result, np.zeros((16, 16), np.uint16), (4, 4), list, key="m", tile_px=16)
        result.finish_run(run, None, Summary(verdict=verdict, reason="nothing-found"))
        return result.path

    return judged


def case_cells(path):
    with path.open(encoding="utf-8-sig") as file:
        return [[row[name] for name in row if name.startswith("case")] for row in csv.DictReader(file)]


def test_the_exported_table_counts_slides_that_it_leaves_out(judged, table, tmp_path):
    benign, out = judged("S26-1234-A1.tif", "normal"), tmp_path / "out.csv"
    export(benign, "csv", out)
    assert case_cells(out) == [["S26-1234", "1", "normal", ""]]
    change_opinion(benign, verdict="normal")
    (tmp_path / "S26-1234-A2.kfb").write_bytes(b"unread")
    export(benign, "csv", out)
    assert case_cells(out) == [["S26-1234", "2", "incomplete", "incomplete"]]
    cancer = judged("S26-1234-A3.tif", "abnormal")
    write_csv([benign], out)
    assert case_cells(out) == [["S26-1234", "3", "abnormal", "incomplete"]]

    cases = table("slide,case\nS26-1234-A1,=1+1\nS26-1234-A3,B\nlost,B\n")
    words = ["export", benign, cancer, "--format", "csv", "--out", out, "--cases", cases]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert case_cells(out) == [["'=1+1", "1", "normal", "normal"], ["B", "2", "abnormal", ""]]
    with pytest.raises(ExchangeError, match="input"):
        write_csv([benign], cases, cases=cases)


def test_a_renamed_slide_s_old_name_is_not_exported_as_its_case(judged, tmp_path):
    result = judged("S26-1234 Roe.tif", "normal")
    with open_slide((tmp_path / "S26-1234 Roe.tif").rename(tmp_path / "1.tif")) as slide:
        export(result, "csv", tmp_path / "out.csv", slide=slide)
    assert case_cells(tmp_path / "out.csv")[0][0] == "1.tif"
