import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from shapely.geometry import shape
from typer.testing import CliRunner

from napari_hcrf import cli
from napari_hcrf.errors import ExchangeError, ResultError
from napari_hcrf.exchange.datasets import is_dataset
from napari_hcrf.exchange.relabelling.deciding import decide, undecide
from napari_hcrf.exchange.relabelling.output import TABLE, Output
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import CERTAIN
from napari_hcrf.store.stamps import Mark, Stamp
from napari_hcrf_training.data.checks import load_items
from napari_hcrf_training.data.truth import Label, Truth

SIDE = 64
WHOLE, OLD, MODEL = Box.of((SIDE, SIDE)), Box(8, 8, 24, 24), Box(16, 16, 40, 48)
SETTINGS = Settings(mpp=2.0)
CORNERS = [(8, 8), (24, 8), (24, 24), (8, 24)]
POINTS = " ".join(f"{x * 8},{y * 8}" for x, y in CORNERS)
SVG = f'<svg width="512" height="512"><polygon fill="white" points="{POINTS}"/></svg>'


def area(*boxes):
    mask = np.zeros(WHOLE.shape, bool)
    for box in boxes:
        mask[box.slices] = True
    return mask


def put(path, content=None):
    """A picture that no other path has, or the given pixels or text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
        return
    noise = np.random.default_rng(list(path.as_posix().encode())).integers(
        120, 220, (SIDE, SIDE, 3), np.uint8
    )
    Image.fromarray(noise if content is None else content).save(path)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".relabelling" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files if path.name != TABLE}


def trained_on(folder):
    """Each image's label and tumour, as training reads them."""
    found = {}
    for item in load_items([folder], 2.0):
        with item.open() as slide, closing(Truth(item, slide)) as truth:
            tumour = truth.labels(WHOLE, (1.0, 1.0)) == Label.TUMOUR
        found[item.image.relative_to(folder).as_posix()] = item.label, tumour.tolist()
    return found


def table(folder):
    with (folder / TABLE).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def indexed(tmp_path):
    folder = tmp_path / "set"
    for name in "abc":
        put(folder / f"images/{name}.png")
    put(folder / "masks/a.png", area(OLD).astype(np.uint8))
    rows = ["Image;Mask;Label;case;split;mpp;Site", 'images/a.png;masks/a.png;Cancer;P1;train;2,0;"x; y"']
    rows += ["images/b.png;;benign;P2;val;2;Zürich", "images/c.png;;Cancer;P3;test;2;", ""]
    put(folder / "index.csv", "\ufeff" + "\r\n".join(rows))
    return folder


@pytest.fixture
def papers(tmp_path):
    folder = tmp_path / "papers"
    for name in ("Cancer/a", "Cancer/c", "non_cancer/b", "non_cancer/c"):
        put(folder / f"{name}.png")
    put(folder / "labels/a.svg", SVG)
    return folder


@pytest.fixture
def start(tmp_path):
    outputs = []

    def start(folder, out=tmp_path / "out"):
        outputs.append(Output(Source(folder, SETTINGS), out))
        return outputs[-1]

    yield start
    for output in outputs:
        output.close()


@pytest.fixture
def choose(set_predictions):
    def choose(output, name, choice, model=(MODEL,), marks=(), verdict="abnormal", reader="Ann", **options):
        old = output.source.open(name)
        result = Result.for_slide(SETTINGS.store, old.slide)
        values = area(*model) * np.uint16(CERTAIN)
        run = set_predictions(result, values, (1.0, 1.0), list, key=f"{len(model)}{verdict}", tile_px=64)
        if verdict:
            result.finish_run(run, None, Summary(verdict=verdict, reason="carcinoma-found", score=0.9))
        own = Corrections(result.path, reader)
        own.add("paint", [Stamp.over(box, 1, np.full(box.shape, mark, np.uint8)) for box, mark in marks])
        return decide(output, old, choice, own, run, **options)

    return choose


ERASE, PAINT = (Box(0, 0, 20, 64), Mark.BENIGN), (Box(50, 50, 60, 60), Mark.TUMOUR)


@pytest.mark.parametrize("layout", ["indexed", "papers"])
def test_each_choice_is_what_training_reads_and_can_be_taken_back(layout, request, start, choose):
    folder = request.getfixturevalue(layout)
    before, read, output = contents(folder), trained_on(folder), start(folder)
    name = next(name for name in read if name.endswith("a.png"))
    assert is_dataset(folder) and contents(output.folder) == before
    for choice, begin, expected in (
        ("model", "old", area(MODEL)),
        ("both", "old", area(OLD, MODEL)),
        ("edit", "old", area(OLD, PAINT[0]) & ~area(ERASE[0])),
        ("edit", "model", area(MODEL, PAINT[0]) & ~area(ERASE[0])),
    ):
        choose(output, name, choice, marks=[ERASE, PAINT], start=begin)
        assert trained_on(output.folder) == read | {name: ("abnormal", expected.tolist())}
        assert contents(output.folder).keys() == before.keys()
    choose(output, name, "keep")
    assert contents(output.folder) == contents(folder) == before
    rows = table(output.folder)
    assert [row["in_force"] for row in rows] == ["no"] * 4 + ["yes"]
    assert (rows[0]["how"], rows[0]["reader"]) == ("the model's outline, accepted by the reader", "Ann")
    assert float(rows[1]["added_mm2"]) == pytest.approx((area(MODEL) & ~area(OLD)).sum() * 4e-6)


def test_labels_follow_masks_and_the_rest_of_the_index_stays(indexed, start, choose):
    output = start(indexed)
    choose(output, "images/a.png", "edit", marks=[(WHOLE, Mark.BENIGN)], reader="=1+1")
    choose(output, "images/b.png", "model")
    for choice in ("keep", "both", "edit"):
        choose(output, "images/c.png", choice, model=(), marks=[ERASE], verdict="normal")
    typed = (indexed / "index.csv").read_bytes().replace(b"a.png;Cancer", b"a.png;benign")
    assert (output.folder / "index.csv").read_bytes() == typed.replace(b";;benign", b";masks/b.png;Cancer")
    assert np.array_equal(Image.open(output.folder / "masks/b.png"), area(MODEL).astype(np.uint8))
    assert [label for label, _ in trained_on(output.folder).values()] == ["normal", "abnormal", "abnormal"]
    assert [row["label_changed"] for row in table(output.folder)] == ["yes", "yes", "no", "no", "no"]
    assert table(output.folder)[0]["reader"] == "'=1+1"
    for name in output.source.entries:
        undecide(output, name, "Ann")
    assert contents(output.folder) == contents(indexed)


def test_images_change_folder_and_share_no_mask(papers, start, choose):
    output = start(papers)
    choose(output, "Cancer/a.png", "model", model=(), verdict="normal")
    choose(output, "non_cancer/b.png", "model")
    choose(output, "non_cancer/c.png", "model")
    nothing, tumour = area().tolist(), area(MODEL).tolist()
    expected = {"non_cancer/a.png": ("normal", nothing), "Cancer/c.png": ("abnormal", nothing)}
    expected |= {"Cancer/b.png": ("abnormal", tumour), "Cancer/c-2.png": ("abnormal", tumour)}
    assert trained_on(output.folder) == expected
    assert 'width="512"' in (output.folder / "labels/b.svg").read_text()
    output.close()
    output = start(papers)
    assert trained_on(output.folder) == expected
    for name in output.source.entries:
        undecide(output, name, "Ann")
    assert contents(output.folder) == contents(papers)


@pytest.mark.parametrize("stray", ["labels/b.svg", "labels/b.png"])
def test_a_normal_images_blank_mask_never_takes_the_place_of_its_new_one(stray, papers, start, choose):
    put(papers / stray, "<svg/>" if stray.endswith("svg") else area())
    output = start(papers)
    moved = choose(output, "non_cancer/b.png", "model").new_image
    output.close()
    output = start(papers)
    assert trained_on(output.folder)[moved] == ("abnormal", area(MODEL).tolist())
    undecide(output, "non_cancer/b.png", "Ann")
    assert contents(output.folder) == contents(papers)


def test_an_emptied_mask_is_not_normal_where_the_data_set_has_another_word(indexed, start, choose):
    put(
        indexed / "index.csv", "image,mask,label\nimages/a.png,masks/a.png,abnormal\nimages/b.png,,no-rings\n"
    )
    assert choose(start(indexed), "images/a.png", "model", model=(), verdict="normal").label == "no-rings"


def _palette(path):
    picture = Image.fromarray(area(OLD) * np.uint8(2))
    picture.putpalette([0, 0, 0, 0, 255, 0, 255, 0, 0])
    picture.save(path)


def _feature(name, corners):
    geometry = {"type": "Polygon", "coordinates": [[*corners, corners[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}}}


STROMA = _feature("Stroma", [(50.5, 2), (60, 2), (60, 9.25)])
GEOJSON = json.dumps([_feature("G3", CORNERS), STROMA])
COORDINATES = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in CORNERS)
FORMATS = {
    "bits.png": lambda path: put(path, area(OLD)),
    "half.png": lambda path: put(path, area(OLD)[::2, ::2] * np.uint8(255)),
    "deep.png": lambda path: put(path, area(OLD) * np.uint16(1000)),
    "red.bmp": lambda path: put(path, area(OLD)[..., None] * np.uint8([200, 0, 0])),
    "clear.png": lambda path: put(path, area(OLD)[..., None] * np.uint8([0, 200, 0, 255])),
    "palette.png": _palette,
    "lossy.jpg": lambda path: put(path, area(OLD) * np.uint8(255)),
    "tiles.tif": lambda path: tifffile.imwrite(path, area(OLD) * np.uint8(7), tile=(48, 48)),
    "strips.tif": lambda path: tifffile.imwrite(path, area(OLD).astype(np.int32), compression="lzw"),
    "qupath.geojson": lambda path: put(path, GEOJSON),
    "qupath.geojson.gz": lambda path: path.write_bytes(gzip.compress(GEOJSON.encode())),
    "asap.xml": lambda path: put(
        path,
        '<ASAP_Annotations><Annotations><Annotation PartOfGroup="G3">'
        f"<Coordinates>{COORDINATES}</Coordinates></Annotation></Annotations></ASAP_Annotations>",
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_masks_keep_their_format(name, indexed, start, choose):
    FORMATS[name](source := indexed / "masks" / name)
    rows = f"images/a.png,masks/{name},abnormal,G3=tumour; Stroma=skip\nimages/b.png,,normal,\n"
    put(indexed / "index.csv", f"image,mask,label,mask_classes\n{rows}")
    output, hole = start(indexed), Box(28, 28, 32, 32)
    expected = "abnormal", (area(MODEL) & ~area(hole)).tolist()
    for image in ("images/a.png", "images/b.png"):
        written = (
            output.folder / choose(output, image, "edit", marks=[(hole, Mark.BENIGN)], start="model").mask
        )
        assert trained_on(output.folder)[image] == expected
        assert written.suffixes == source.suffixes
        if source.suffix in (".png", ".bmp", ".tif"):
            old, new = Image.open(source), Image.open(written)
            assert (old.mode, old.size, old.format) == (new.mode, new.size, new.format)
            assert np.array_equal(np.unique(old), np.unique(new))
    if name == "qupath.geojson":
        kept, added = json.loads((output.folder / "masks" / name).read_text())["features"]
        assert shape(kept["geometry"]).equals(shape(STROMA["geometry"]))
        assert added["properties"]["classification"] == {"name": "G3"}
    choose(output, "images/a.png", "edit", marks=[(WHOLE, Mark.BENIGN)])
    assert trained_on(output.folder)["images/a.png"] == ("normal", area().tolist())


def test_a_reviewed_mask_keeps_what_is_unknown(indexed, start, choose):
    greys = np.where(area(OLD), 255, area(Box(56, 0, 64, 64)) * 128).astype(np.uint8)
    put(indexed / "masks/a.png", greys)
    put(indexed / "index.csv", "image,mask,label,reviewed\nimages/a.png,masks/a.png,abnormal,yes\n")
    output = start(indexed)
    assert choose(output, "images/a.png", "edit", marks=[(OLD, Mark.DYSPLASIA)]).label == "dysplasia"
    assert np.array_equal(Image.open(output.folder / "masks/a.png"), np.where(greys == 255, 96, greys))


def test_shared_and_outside_files_are_never_changed(indexed, start, choose, tmp_path):
    put(tmp_path / "far/d.png")
    put(
        indexed / "index.csv",
        "image,mask,label\nimages/a.png,masks/a.png,cancer\n../far/d.png,masks/a.png,cancer\n",
    )
    output = start(indexed)
    choose(output, "images/a.png", "model")
    shutil.rmtree(tmp_path / "far")
    assert [mask for _, mask in trained_on(output.folder).values()] == [
        area(MODEL).tolist(),
        area(OLD).tolist(),
    ]
    assert all(path.stat().st_nlink == 1 and not path.is_symlink() for path in output.folder.rglob("*.png"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"verdict": None}, "not finished"),
        ({"verdict": "not-assessable"}, "cannot assess"),
        ({"verdict": "review", "model": ()}, "does not call the image normal"),
    ],
)
def test_a_model_with_no_answer_is_not_taken(options, words, indexed, start, choose):
    output = start(indexed)
    with pytest.raises(ExchangeError, match=words):
        choose(output, "images/a.png", "model", **options)
    assert not output.decisions and contents(output.folder) == contents(indexed)


def test_an_ambiguous_mask_can_only_be_kept(indexed, start, choose):
    put(indexed / "masks/a.png", area(OLD) + area(MODEL) * np.uint8(2))
    output = start(indexed)
    with pytest.raises(ExchangeError, match="leaves in doubt"):
        choose(output, "images/a.png", "both")
    assert choose(output, "images/a.png", "keep").label == "abnormal"


def test_folders_that_are_refused(indexed, papers, start, tmp_path):
    before = contents(indexed)
    (tmp_path / "link").symlink_to(indexed)
    output = start(indexed)
    for folder, out, words in (
        (indexed, indexed, "never written"),
        (indexed, tmp_path / "link/new", "never written"),
        (indexed, tmp_path, "holds files of the data set"),
        (indexed, papers, "holds something else"),
        (indexed, output.folder, "another window"),
    ):
        with pytest.raises(ExchangeError, match=words):
            start(folder, out)
    output.close()
    with pytest.raises(ExchangeError, match="holds the relabelling of"):
        start(papers)
    put(output.work / "ledger.json", '{"format_version": 2}')
    with pytest.raises(ResultError, match="newer"):
        start(indexed)
    assert contents(indexed) == before and not (indexed / "new").exists()


KILLER = """
import os, shutil, sys
from pathlib import Path
import numpy as np
from napari_hcrf.exchange.relabelling.deciding import decide, undecide
from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.settings import Settings
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.stamps import Stamp

source, root = Source(Path(sys.argv[1]), Settings(mpp=2.0)), Path(sys.argv[2])
for moment in range(1000):
    if child := os.fork():
        if not os.waitpid(child, 0)[1]:
            break
        continue
    output, left = Output(source, root / str(moment)), [moment]

    def die(event, arguments):
        if event == "os.rename":
            left[0] -= 1
            if left[0] < 0:
                os.kill(os.getpid(), 9)

    sys.addaudithook(die)
    for letter, mark in (("a", 2), ("b", 1)):
        name = next(name for name in source.entries if name.endswith(letter + ".png"))
        own = Corrections(root, letter)
        own.add("paint", [Stamp(0, 0, 32, np.full((1, 1), mark, np.uint8))])
        decide(output, source.open(name), "edit", own)
    undecide(output, name, "b")
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("layout", ["indexed", "papers"])
def test_a_kill_at_any_write_leaves_a_data_set_and_loses_no_decision(layout, request, start, tmp_path):
    folder, root = request.getfixturevalue(layout), tmp_path / "killed"
    root.mkdir()
    subprocess.run(
        [sys.executable, "-c", KILLER, folder, root], check=True, env=os.environ | {"TMPDIR": str(root)}
    )
    outs, counts = list(root.glob("[0-9]*")), set()
    for out in outs:
        assert len(trained_on(out)) == len(Source(folder, SETTINGS).entries)
        output = start(folder, out)
        read, decisions = trained_on(out), output.ledger.decisions
        counts.add(len(decisions))
        labels = {Path(name).stem: (label, int(np.sum(mask))) for name, (label, mask) in read.items()}
        assert labels["a"] == (("normal", 0) if decisions else ("abnormal", OLD.area))
        assert labels["b"] == (("abnormal", 32 * 32) if len(decisions) == 2 else ("normal", 0))
        assert len(table(out)) == len(decisions) and not list(out.rglob(".*-*"))
    assert counts == {0, 1, 2, 3}


def test_the_command_without_a_display_lists_the_worst_first(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(cli.review, "has_display", lambda: False)
    folder, size = tmp_path / "set", (400, 400)
    for seed, name in enumerate(("right", "wrong", "doubt")):
        put(folder / f"{name}.png", synthetic_slide(size, 3.68, seed, name != "right").read(Box.of(size)))
    put(folder / "mask.png", area(OLD) + area(MODEL) * np.uint8(2))
    rows = "right.png,,normal,3.68\nwrong.png,,normal,3.68\ndoubt.png,mask.png,abnormal,3.68\n"
    put(folder / "index.csv", f"image,mask,label,mpp\n{rows}")
    words = ["relabel", str(folder), "--out", str(tmp_path / "out"), "--model", tiny_model, "--mpp", "9"]
    done = CliRunner().invoke(cli.app, words)
    assert done.exit_code == 0, done.output
    lines = done.stdout.splitlines()[:3]
    assert [line.split()[1] for line in lines] == ["doubt.png", "wrong.png", "right.png"]
    assert "leaves in doubt" in lines[0] and all("3.68 µm/px" in line for line in lines)
    assert contents(tmp_path / "out") == contents(folder)
