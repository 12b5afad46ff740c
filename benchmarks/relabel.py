"""How soon the next image of a data set is ready after a key, in a real window.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/relabel.py [DATASET] [--images N]
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_hcrf.cli.common import collect_garbage_rarely
from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.geometry import Box
from napari_hcrf.gui import private
from napari_hcrf.gui.launch import relabel_in_viewer
from napari_hcrf.gui.layers.drafts import OLD_MASK
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide

SHAPE, MPP = (512, 512), 1.84
LOOK_S = 0.7
"""The least that a reader looks at an image, during which the next is read."""


def generate(folder: Path, count: int) -> Path:
    folder.mkdir()
    mask = np.zeros(SHAPE, np.uint8)
    mask[focus_box(SHAPE).slices] = 255
    rows = ["image,mask,label,mpp"]
    for seed in range(count):
        Image.fromarray(synthetic_slide(SHAPE, MPP, seed).read(Box.of(SHAPE))).save(folder / f"{seed}.jpg")
        Image.fromarray(mask).save(folder / f"{seed}-mask.png")
        rows.append(f"{seed}.jpg,{seed}-mask.png,abnormal,{MPP}")
    (folder / "index.csv").write_text("\n".join(rows))
    return folder


def wait(condition: Callable[[], object]) -> None:
    while not condition():
        QTest.qWait(1)


def measure(dataset: Path, out: Path, count: int) -> list[float]:
    """Milliseconds from each key until the next image is painted with its old mask and its attention."""
    dock = relabel_in_viewer(Output(Source(dataset, Settings()), out))
    relabelling, current = dock.session.relabelling, dock.current
    canvas, taken = private.canvas_widget(current.viewer), []
    frames: list[bool] = []
    canvas.frameSwapped.connect(lambda: frames.append(True))
    wait(lambda: relabelling.shown and not relabelling.waiting)
    for key in itertools.islice(itertools.cycle("kbd"), min(count, len(relabelling.lines)) - 1):
        QTest.qWait(int(LOOK_S * 1000))
        before, started = relabelling.shown, time.perf_counter()
        QTest.keyClick(canvas, key)
        wait(
            lambda before=before: (
                relabelling.shown is not before
                and current.overlays.drawing
                and current.overlays.drawing.draft
                and OLD_MASK in current.overlays.drawing.layers
            )
        )
        frames.clear()
        canvas.update()
        wait(lambda: frames)
        taken.append((time.perf_counter() - started) * 1000)
    wait(lambda: not relabelling.busy)
    dock.session.close()
    QApplication.closeAllWindows()
    return taken


def main() -> None:
    collect_garbage_rarely()  # as the command does
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", type=Path, help="Generated fields are used without one.")
    parser.add_argument("--images", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HCRF_HOME"] = str(Path(scratch, "home"))
        dataset = options.dataset or generate(Path(scratch, "set"), options.images)
        taken = measure(dataset, Path(scratch, "out"), options.images)
    print(
        f"Next image: median {statistics.median(taken):.0f} ms, slowest {max(taken):.0f} ms of {len(taken)}"
    )


if __name__ == "__main__":
    main()
