import json
import os
import subprocess
import sys

import pytest
import tifffile
from PIL import Image

import napari_hcrf
from napari_hcrf.cli.classify import in_words
from napari_hcrf.geometry import Box
from napari_hcrf.slides.synthetic import synthetic_slide, write_synthetic

SHAPE = (900, 1200)


def hcrf(*words, cwd=None):
    command = [sys.executable, "-c", "from napari_hcrf.cli import main; main()", *map(str, words)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, check=False)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def folder(tmp_path):
    slides = tmp_path / "slides"
    slides.mkdir()
    write_synthetic(slides / "a.tif", SHAPE, 1.5)
    Image.fromarray(synthetic_slide((300, 300)).read(Box(0, 0, 300, 300))).save(slides / "b.png")
    (slides / "c.svs").write_bytes(b"not a slide")
    write_synthetic(slides / "d.tif", SHAPE, 1.5, cancer=False)
    (slides / "notes.txt").write_text("not an image")
    return slides


def test_a_folder_gives_a_line_for_each_image_and_bad_files_stop_nothing(folder, tiny_model, hcrf_home):
    done = hcrf("classify", "slides", "--json", "--model", tiny_model, "--out", "out", cwd=folder.parent)
    a, b, c, d = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert (a["verdict"], a["mpp"], a["model"], d["verdict"]) == ("abnormal", 1.5, "tiny", "normal")
    assert b["error"] == "b.png has no pixel size. Give --mpp or --magnification."
    assert c.keys() == {"image", "error"}
    assert (folder.parent / a["result"]).is_dir()
    assert not hcrf_home.exists()

    in_python = napari_hcrf.classify(folder.parent / a["image"], model=tiny_model).as_dict()
    assert all(in_python[name] == a[name] for name in in_python.keys() - {"result", "seconds"})


def test_a_size_that_is_given_serves_only_images_that_state_none(folder, tiny_model):
    words = (
        "classify",
        folder / "a.tif",
        folder / "b.png",
        "--json",
        "--model",
        tiny_model,
        "--magnification",
        10,
    )
    for force, sizes in (((), [1.5, 0.92]), (("--force-mpp",), [0.92, 0.92])):
        assert [json.loads(line)["mpp"] for line in hcrf(*words, *force).stdout.splitlines()] == sizes


def test_words_for_people(folder, tiny_model):
    done = hcrf("classify", folder / "d.tif", "--model", tiny_model)
    assert done.returncode == 0
    assert "No carcinoma detected" in done.stdout
    assert "at 1.5 µm/px" in done.stdout
    assert "Research use only" in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        ("--force-mpp",),
        ("--mpp", "0"),
        ("--mpp", "nan"),
        ("--mpp", "1", "--magnification", "20"),
        ("--magnification", "-4"),
        ("--model", "nowhere"),
        ("--device", "abacus"),
        ("--workers", "0"),
        ("--workers", "2", "--scheduler", "tcp://127.0.0.1:1"),
    ],
)
def test_a_wrong_call_exits_with_2(words):
    done = hcrf("classify", "a.tif", "--json", *words)
    assert (done.returncode, done.stdout) == (2, "")


def test_help_loads_nothing_heavy():
    heavy = "{'torch', 'numpy', 'napari', 'zarr'}"
    check = f"import sys, napari_hcrf.cli; sys.exit(bool({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file names that are not Unicode")
def test_names_that_are_not_utf_8(folder, tiny_model):
    folder = folder.rename(folder.with_name(os.fsdecode(b"caf\xe9")))
    slide = (folder / "a.tif").rename(folder / f"{folder.name}.tif")
    line = json.loads(hcrf("classify", slide, "--json", "--model", tiny_model, "--out", folder).stdout)
    assert line["verdict"] == "abnormal"
    for format, suffix in (("report", ".html"), ("csv", ".csv"), ("geojson", ".geojson")):
        done = hcrf("export", line["result"], "--format", format, "--out", slide.with_suffix(suffix))
        assert done.returncode == 0
    assert "caf?.tif,complete,abnormal" in slide.with_suffix(".csv").read_text(encoding="utf-8")
    assert hcrf("import", line["result"], slide.with_suffix(".geojson")).returncode == 0


def test_a_folders_report_names_what_it_skipped(folder, tiny_model):
    for name in ("a.tif", "b.png", "c.svs"):
        (folder / name).unlink()
    (folder / "case").mkdir()
    (folder / "case" / "e.kfb").write_bytes(b"a scanner's own")
    words = "classify", folder, "--json", "--model", tiny_model
    done = hcrf(*words)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "normal")
    assert "1 subfolder (case) and 1 other file (notes.txt). Give --recursive" in done.stderr
    done = hcrf(*words, "--recursive")
    unread, _ = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and "KFBIO format is not read" in unread["error"]
    assert done.stderr.endswith(": 1 other file (notes.txt).\n")


def test_a_further_picture_is_named_and_prevents_normal(folder, tiny_model):
    second = synthetic_slide().read(Box(600, 1200, 800, 1400))
    tifffile.imwrite(folder / "d.tif", second, append=True, metadata=None)
    line = napari_hcrf.classify(folder / "d.tif", model=tiny_model).as_dict()
    assert (line["verdict"], line["reason"]) == ("review", "further-pictures")
    assert line["further_pictures"] == ["page 4 (200 × 200 px)"]
    assert "  Not analysed: page 4 (200 × 200 px).\n" in in_words({"image": "d.tif", **line})
