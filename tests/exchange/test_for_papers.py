"""The figure, the case report, and the tables by case and by focus."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor
from pypdf import PdfReader
from typer.testing import CliRunner

from napari_hcrf.cli import app
from napari_hcrf.exchange import palette
from napari_hcrf.review.known import Known
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.stamps import Mark, Stamp


def export(*words, status=0):
    done = CliRunner().invoke(app, ["export", *map(str, words)])
    assert bool(done.exit_code) == bool(status), (done.output, done.exception)


@pytest.fixture
def case(make_result, slide_path, tmp_path):
    """Two slides of one case, of which the reader has read the first."""
    results = []
    for name in ("S26-1234-A1.tif", "S26-1234-B1.tif"):
        with open_slide(shutil.copy(slide_path, tmp_path / name)) as slide:
            results.append(make_result(slide=slide).path)
    Corrections(results[0]).add("accept", [Stamp(100, 100, 300, np.full((1, 1), Mark.TUMOUR))])
    change_opinion(results[0], verdict="abnormal", lauren="mixed", note="<b>x</b> & 5 µm, 胃")
    return results


def test_a_figure_has_its_size_plain_tissue_and_heat_under_the_readers_outline(case, tmp_path):
    export(
        case[0],
        "--format",
        "figure",
        "--out",
        tmp_path / "a.tif",
        "--width-mm",
        127,
        "--dpi",
        200,
        "--no-caption",
    )
    figure = Image.open(tmp_path / "a.tif")
    assert (figure.size, figure.info["dpi"]) == ((1000, 328), (200, 200))
    plain, overlay = np.array(figure)[:, :492].astype(int), np.array(figure)[:, 508:].astype(int)
    assert (plain[40:240, 40:240] == (230, 160, 200)).all()
    heat = np.add(
        np.multiply((230, 160, 200), 0.45), np.multiply(ImageColor.getrgb(palette.BAND_COLOURS[-1]), 0.55)
    )
    assert np.abs(overlay[130, 160] - heat).max() < 2
    assert (
        np.abs(overlay[50:60, 160] - ImageColor.getrgb(palette.COLOURS[Known.TUMOUR])).sum(axis=1).min() < 120
    )
    assert (plain[307].sum(axis=1) == 0).sum() == round(100 / 450 * 492)  # 100 µm of 450
    export(case[0], "--format", "figure", "--out", tmp_path / "b.png")
    assert Image.open(tmp_path / "b.png").width == 2008
    export(case[0], "--format", "figure", "--out", tmp_path / "b.png", "--dpi", 10**6, status=2)


def test_a_case_report_has_every_slide_and_keeps_a_note_as_text(case, tmp_path):
    export(*case, "--format", "case-report", "--out", tmp_path / "a.pdf")
    pages = PdfReader(tmp_path / "a.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    for words in (
        "Case S26-1234",
        "S26-1234-B1.tif",
        "Carcinoma, mixed type",
        "<b>x</b> & 5",
        "Focus 1",
        "2 of the case's 2",
    ):
        assert words in text
    export(case[0], "--format", "case-report", "--out", tmp_path / "b.pdf", "--focus", 2, status=2)
    assert not list(tmp_path.glob("*b.pdf"))


def test_a_readers_columns_are_empty_until_they_have_looked(case, tmp_path):
    def table(format, *results):
        export(*results, "--format", format, "--out", tmp_path / "a.csv")
        return list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines()))

    read, unread = table("csv", *case)
    own = [name for name in unread if name.startswith(("corrected", "reviewed", "pathologist", "dysplasia"))]
    assert all(read[name] for name in own) and not any(unread[name] for name in own)
    assert [(row["focus"], row["x"], row["pathologist_decision"]) for row in table("focus-table", *case)] == [
        ("1", "80", "accepted"),
        ("1", "80", ""),
    ]
    (whole,), (part,) = table("case-table", *case), table("case-table", case[0])
    assert (whole["case"], whole["fragments_involved"], whole["corrected_foci"]) == ("S26-1234", "2", "")
    assert (part["case_slides"], part["fragments_involved"]) == ("2", "")
