"""Kill a working process at seeded random moments. `HCRF_KILLS=100` gives the full run."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_hcrf
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.importing import import_annotation
from napari_hcrf.geometry import Box
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion, load_opinion
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark, Stamp

SHAPE = (900, 1200)
JOBS = ("classify", "paint", "import", "export")
IMPORTED = 200
VERSION_1 = Path(__file__).parent / "stored/version-1/sample.hcrf"


def classify(slide, model, store, **options):
    return napari_hcrf.classify(slide, model=model, out=store, tile_cells=2, device="cpu", **options)


def work_of(result, reader):
    corrections = Corrections(result, reader)
    marks = corrections.marks(Box(0, 0, 1400, 2700)).tobytes()
    return load_opinion(result, reader), corrections.history(), marks


def work(job, slide, model, folder):
    """The process that is killed. It prints a line for each thing that it has finished."""
    folder = Path(folder)
    if job == "classify":
        classify(slide, model, folder, on_progress=lambda now: print(json.dumps(now.tile), flush=True))
        time.sleep(60)
    (result,) = folder.glob("*.hcrf")
    print("null", flush=True)
    for row in range(SHAPE[0]):
        if job == "paint":
            Corrections(result).add(
                "paint", [Stamp(row, 0, 1, np.full((1, IMPORTED), Mark.TUMOUR, np.uint8))]
            )
        elif job == "import":
            ring = [[0, row], [IMPORTED, row], [IMPORTED, row + 1], [0, row + 1], [0, row]]
            (folder / "in.json").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
            import_annotation(result, folder / "in.json")
        else:
            export(result, "mask", folder / "mask.png")
        print(row, flush=True)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("unbroken")
    slide = write_synthetic(folder / "slide.tif", SHAPE, 1.8)
    found = classify(slide, tiny_model, folder)
    export(found.path, "mask", folder / "mask.png")
    return slide, found, np.array(Image.open(folder / "mask.png"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("HCRF_KILLS", "6"))))
def test_nothing_finished_is_lost(seed, unbroken, tiny_model, tmp_path):
    (slide, expected, mask), job = unbroken, JOBS[seed % len(JOBS)]
    if job != "classify":
        result = classify(slide, tiny_model, tmp_path).path
        if seed // len(JOBS) % 2:  # The first write migrates it.
            for name in ("corrections.sqlite", "opinion.json"):
                shutil.copy(VERSION_1 / name, result)
        else:
            Corrections(result, "test").add("paint", [Stamp(0, 0, 9, np.full((1, 1), Mark.UNSURE))])
            change_opinion(result, "test", verdict="review")
        colleagues = work_of(result, "test")
    with subprocess.Popen(
        [sys.executable, __file__, job, slide, tiny_model, tmp_path], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, 0.5))
        child.kill()
        finished = [done for done in map(json.loads, child.stdout) if done is not None]

    result = Result(next(tmp_path.glob("*.hcrf")))
    assert result.current_run().summary() in (None, expected.summary)
    assert job == "classify" or work_of(result.path, "test") == colleagues
    if job == "classify":
        redone = []
        resumed = classify(slide, tiny_model, tmp_path, on_progress=lambda now: redone.append(now.tile))
        assert not {Box(*tile) for tile in finished} & set(redone)
        assert resumed.summary == expected.summary
        np.testing.assert_array_equal(resumed.probability, expected.probability)
    elif job == "export":
        if finished or (tmp_path / "mask.png").exists():
            np.testing.assert_array_equal(Image.open(tmp_path / "mask.png"), mask)
    else:
        marked = (Corrections(result.path).marks(Box.of(SHAPE)) == Mark.TUMOUR).sum()
        assert marked in (len(finished) * IMPORTED, (len(finished) + 1) * IMPORTED)


if __name__ == "__main__":
    work(*sys.argv[1:])
