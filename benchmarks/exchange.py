"""Time and peak memory of every export and import, on a generated slide with generated predictions.

    python benchmarks/exchange.py [--side 100000] [--mpp 0.25] [--only mask.tif ...]

Each job runs in a fresh process, and its time leaves out Python's start and imports.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
from scipy import ndimage

from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.importing import import_annotation
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.records import Layout, Provenance
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import CERTAIN, Maps
from napari_hcrf.store.stamps import Mark, Stamp

EXPORTS = (
    "overlay.jpg mask.png mask.tif mask.ome.zarr probability.ome.tif "
    "geojson.geojson asap.xml report.html csv.csv"
)
IMPORTS = "geojson.geojson asap.xml mask.tif"
JOBS = [*EXPORTS.split(), *(f"import-{name}" for name in IMPORTS.split()), "dataset"]
GRID_MPP = 3.68


def make_result(store: Path, slide: Slide) -> Result:
    """Tissue over a disc of 40% of the slide, foci in a quarter of that, and 20 strokes."""
    step = slide.step_at(GRID_MPP)
    layout = Layout(
        mpp=GRID_MPP,
        step=step,
        shape=slide.shape_at(step),
        tile_px=512,
        cell_px=64,
        field_cells=4,
        scales=("low",),
        threshold=0.5,
    )
    provenance = Provenance(
        software="benchmark",
        started=datetime.now(UTC),
        slide_fingerprint=slide.fingerprint,
        spacing_um=slide.known_spacing_um(),
        scale_source="file",
        model="noise",
        model_hash="0" * 64,
        device="cpu",
        precision="float32",
    )
    result = Result.for_slide(store, slide)
    run = result.start_run("noise", provenance, layout)
    random, side = np.random.default_rng(0), layout.shape[0]
    noise = random.normal(-2, 4, (side // 64 + 2,) * 2)
    for tile in Box.of(layout.shape).tiles(layout.tile_px):
        places = np.mgrid[tile.slices]
        tissue = np.hypot(*(places - side / 2)) < 0.357 * side
        if tissue.any():
            logits = ndimage.map_coordinates(noise, places / 64, order=1)
            values = (CERTAIN * tissue / (1 + np.exp(-logits))).astype(np.uint16)
            cells = Cells.unstack(np.zeros((Cells.planes(1), *tile.scale(1 / 64).shape), np.float32), 1)
            potentials = np.zeros((4, *tile.shape), np.uint8)
            run.write_tile(tile, Maps(values, values, tissue.astype(np.uint16)), potentials, cells)
    run.note_request(None, Summary(verdict="abnormal", reason="carcinoma-found", score=1.0, cpel="abnormal"))
    disc = np.hypot(*np.mgrid[-100:100, -100:100]) < 100
    for number, (top, left) in enumerate(random.integers(0, slide.shape[0] - 800, (20, 2)).tolist()):
        mark = Mark.TUMOUR if number % 2 else Mark.BENIGN
        Corrections(result.path).add("paint", [Stamp(top, left, 4, disc * np.uint8(mark))])
    return result


def measure(job: str, result: Path, folder: Path, slide: Slide) -> tuple[float, float]:
    """Seconds, and the most megabytes in use."""
    used = [psutil.Process().memory_info().rss]

    def watch() -> None:
        while True:
            time.sleep(0.02)
            used.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    if job == "dataset":
        write_dataset([result], folder / job, slide=slide)
    elif job.startswith("import-"):
        import_annotation(Result.for_slide(folder / job, slide), folder / job.removeprefix("import-"))
    else:
        export(result, job.partition(".")[0], folder / job, slide=slide)
    return time.perf_counter() - start, max(used) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100_000)
    parser.add_argument("--mpp", type=float, default=0.25)
    parser.add_argument(
        "--only",
        nargs="+",
        default=JOBS,
        help="jobs such as overlay.ome.tif; an import needs its export first",
    )
    options = parser.parse_args()
    slide = synthetic_slide((options.side, options.side), options.mpp)
    with tempfile.TemporaryDirectory() as folder:
        result = make_result(Path(folder) / "store", slide)
        print("| Job | Seconds | Peak MB |\n|---|---|---|")
        for job in options.only:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, megabytes = pool.submit(measure, job, result.path, Path(folder), slide).result()
            print(f"| {job} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
