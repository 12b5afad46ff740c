"""`hcrf review` with no display; tests/gui has the window."""

import pytest
from PIL import Image
from typer.testing import CliRunner

from napari_hcrf import classify
from napari_hcrf.cli import app, review
from napari_hcrf.errors import SlideError
from napari_hcrf.review.last_review import LastReview, keep_last_review, last_review
from napari_hcrf.review.selection import select
from napari_hcrf.slides.synthetic import write_synthetic


@pytest.fixture
def run(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "has_display", lambda: False)
    monkeypatch.chdir(tmp_path)
    return lambda *paths: CliRunner().invoke(app, ["review", *map(str, paths), "--model", tiny_model])


def test_the_sample_gets_a_verdict_and_an_overlay(run, tmp_path):
    outcome = run()
    assert outcome.exit_code == 0
    assert "Synthetic H&E: Carcinoma detected" in outcome.stdout
    (overlay,) = tmp_path.glob("*-overlay.png")
    assert str(overlay) in outcome.stdout
    with Image.open(overlay) as picture:
        assert min(picture.size) > 500


def test_a_result_is_used_where_it_is_even_after_it_and_its_slide_moved(run, tmp_path, tiny_model, hcrf_home):
    slide = write_synthetic(tmp_path / "a.tif", (400, 400), mpp=3)
    result = classify(slide, model=tiny_model, out=tmp_path / "out").path.rename(tmp_path / "mine.hcrf")
    assert select([result], hcrf_home).slides == [slide]
    moved = slide.rename(tmp_path / "b.tif")
    with pytest.raises(SlideError, match="no longer at"):
        select([result], hcrf_home)
    outcome = run(result, moved)
    assert outcome.exit_code == 0
    assert f"Result: {result}" in outcome.stdout
    assert not hcrf_home.exists()


def test_one_bad_slide_does_not_stop_a_folder(run, tmp_path):
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides" / "a.tif").write_bytes(b"no")
    write_synthetic(tmp_path / "slides" / "b.tif", (400, 400), mpp=3)
    outcome = run("slides")
    assert outcome.exit_code == 1
    assert "a.tif" in outcome.stderr
    assert "b.tif: " in outcome.stdout


def test_cases_come_from_a_table_and_what_is_skipped_is_named(run, tmp_path):
    (tmp_path / "slides" / "later").mkdir(parents=True)
    write_synthetic(tmp_path / "slides" / "a.tif", (400, 400), mpp=3)
    (tmp_path / "slides" / "later" / "b.kfb").write_bytes(b"unread")
    (tmp_path / "cases.csv").write_text("slide;case\na;One\nb;Two\n")
    outcome = run("slides", "--cases", "cases.csv")
    assert "1 subfolder (later). Give --recursive" in outcome.stderr
    assert "Case Two: Incomplete. Slides: b (missing)" in outcome.stdout
    outcome = run("slides", "--recursive")
    assert "KFBIO format is not read" in outcome.stderr
    assert "Case Two: Incomplete. Slides: b.kfb\n" in outcome.stdout


def test_a_folder_without_slides_is_no_call_for_the_sample(tmp_path, hcrf_home):
    (tmp_path / "later").mkdir()
    with pytest.raises(SlideError, match=r"no slides.*--recursive"):
        select([tmp_path], hcrf_home)


def test_with_no_display_the_sample_is_classified_whatever_was_last_open(run, tmp_path, hcrf_home):
    last = LastReview(paths=(str(tmp_path),), model="paper")
    keep_last_review(last.model_copy(update={"paths": (*last.paths, str(tmp_path / "gone"))}))
    assert last_review() == last
    assert "Synthetic H&E" in run().stdout
    (hcrf_home / "last-review.json").write_text("{")
    assert last_review() is None
