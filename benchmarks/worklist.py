"""How the worklist responds with many slides. It needs a display: `xvfb-run -s "-screen 0 1366x768x24"`.

The slides are tiny, three to a case, and have stored verdicts, so that no network runs.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import tifffile
from viewer import Bench

from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store import records
from napari_hcrf.store.records import Layout, Provenance, Request, RunRecord, SlideRecord
from napari_hcrf.store.result import SUFFIX, result_stem

LAYOUT = Layout(
    mpp=1, step=(1, 1), shape=(64, 64), tile_px=64, cell_px=16, field_cells=2, scales=("one",), threshold=0.5
)


def summary_of(score: float) -> Summary:
    verdict, reason = ("abnormal", "carcinoma-found") if score > 0.8 else ("normal", "nothing-found")
    return Summary(verdict=verdict, reason=reason, score=score)


def write_slides(folder: Path, count: int) -> None:
    chance = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"S26-{10000 + number // 3}-A{number % 3 + 1}_gastric_antrum_HE.tif"
        tifffile.imwrite(path, chance.integers(150, 255, (64, 64, 3), np.uint8))
        with open_slide(path) as slide:
            result, fingerprint = Settings().store / f"{result_stem(slide)}{SUFFIX}", slide.fingerprint
        (result / "runs/run").mkdir(parents=True)
        scale = {"spacing_um": (1, 1), "scale_source": "mpp"}
        record = SlideRecord(
            name=path.name,
            path=str(path),
            fingerprint=fingerprint,
            shape=(64, 64),
            current_run="run",
            **scale,
        )
        made = dict.fromkeys(("software", "model", "model_hash", "device", "precision"), "benchmark")
        provenance = Provenance(started=datetime.now(UTC), slide_fingerprint=fingerprint, **scale, **made)
        request = Request(region=None, summary=summary_of(chance.random()))
        records.save(record, result / "result.json")
        run = RunRecord(provenance=provenance, layout=LAYOUT, requests=(request,), tiles=())
        records.save(run, result / "runs/run/run.json")


def measure(folder: Path) -> None:
    bench = Bench(Settings.model)
    panel, worklist, chance = bench.dock.slides, bench.session.worklist, random.Random(0)

    def report(name: str, action: Callable[[int], object], times: int = 9) -> None:
        taken = []
        for turn in range(times):
            start = time.perf_counter()
            action(turn)
            panel.lines.catch_up()
            panel.table.viewport().grab()  # Drawn now, whereas Qt may put a repaint off.
            taken.append((time.perf_counter() - start) * 1000)
        print(f"{name}: median {statistics.median(taken):.1f} ms, longest {max(taken):.1f} ms")

    def change(_: int) -> None:
        row = chance.choice(rows)
        row.status = replace(row.status, summary=summary_of(chance.random()))
        worklist.row_changed.emit(row)

    report("List the folder", lambda _: panel.open_folder(folder), times=1)
    bench.beats.clear()
    start, rows = time.perf_counter(), list(worklist.rows.values())
    bench.until(lambda: not worklist.busy)
    stall = np.diff(bench.beats).max(initial=0) * 1000
    print(f"Look up every verdict: {time.perf_counter() - start:.1f} s, longest stall {stall:.0f} ms")
    report("One slide's verdict changes", change, times=99)
    report(
        "Scroll to another place",
        lambda _: panel.table.verticalScrollBar().setValue(chance.randrange(len(rows))),
    )
    report("Type in the filter", lambda turn: panel.search.setText("S26-10123"[: turn + 1]))
    panel.search.clear()
    report("Sort another way", lambda turn: panel.order.setCurrentIndex(1 - turn % 2))
    report("Find the next slide", lambda _: panel.lines.next_to_read())
    report("Move a slide", lambda turn: worklist.regroup(lambda cases: cases.move([rows[turn].path], "New")))
    bench.session.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=2000)
    count = parser.parse_args().slides
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as slides:
        os.environ["HCRF_HOME"] = home
        write_slides(Path(slides), count)
        measure(Path(slides))
