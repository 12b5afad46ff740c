"""Whatever lies in a folder is a slide, part of one, or named as skipped."""

import sys

import pytest

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.folders import folder_contents
from napari_hcrf.slides.opening import open_slide


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def names(paths, folder):
    return [path.relative_to(folder).as_posix() for path in paths]


def test_what_is_skipped_is_named_and_subfolders_can_be_included(tmp_path):
    slides = ["a.qptiff", "b.JFIF", "c.jp2", "d.webp", "e.kfb"]
    fill(tmp_path, *slides, "notes.txt", ".hidden.svs", "case/f.svs", "case/deep/g.svs", "case/list.csv")
    found = folder_contents(tmp_path)
    assert names(found.slides, tmp_path) == slides
    assert found.skipped_note() == (
        f"Skipped in {tmp_path}: 1 subfolder (case) and 2 other files (.hidden.svs, notes.txt)."
    )
    assert found.skipped_note(most=1).endswith("(.hidden.svs, and 1 more).")
    found = folder_contents(tmp_path, recursive=True)
    assert set(names(found.slides, tmp_path)) == {*slides, "case/f.svs", "case/deep/g.svs"}
    assert found.skipped_note().endswith(": 3 other files (.hidden.svs, case/list.csv, notes.txt).")


@pytest.mark.parametrize("recursive", [False, True])
def test_companions_twins_and_results_are_not_mentioned(recursive, tmp_path):
    slides = ["a.ndpi", "m.mrxs", "o.vsi"]
    fill(tmp_path, *slides, "a.ndpi.ndpa", "a.xml", "m/Data0000.dat", "_o_/stack1/frame_t.ets")
    fill(tmp_path, "._a.ndpi", "._a.hcrf", ".DS_Store", "Thumbs.db", "a.hcrf/result.json")
    found = folder_contents(tmp_path, recursive)
    assert (names(found.slides, tmp_path), found.skipped_note()) == (slides, None)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege on Windows")
def test_links_do_not_repeat_a_slide(tmp_path):
    fill(tmp_path, "case/a.svs")
    (tmp_path / "case" / "up").symlink_to(tmp_path)
    (tmp_path / "same").symlink_to(tmp_path / "case")
    assert folder_contents(tmp_path, recursive=True).slides == [tmp_path / "case" / "a.svs"]


@pytest.mark.parametrize(
    ("name", "start"), [("a.kfb", b"\xf1\x01"), ("a.iSyntax", b"<D"), ("a.vsi", b"II*\0")]
)
def test_a_format_that_is_not_read_says_so(name, start, tmp_path):
    (tmp_path / name).write_bytes(start + bytes(200))
    with pytest.raises(SlideError, match="format is not read; convert it"):
        open_slide(tmp_path / name)
