"""Make the pictures of the manual from the synthetic sample.

xvfb-run -s "-screen 0 1366x768x24" python docs/images/make.py [--model M]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image


def make(model: str, scratch: Path, out: Path) -> None:
    import napari
    from qtpy.QtWidgets import QApplication

    from napari_hcrf.gui.launch import open_in_viewer
    from napari_hcrf.gui.layers.drawing import PROBABILITY
    from napari_hcrf.gui.private import layer_docks
    from napari_hcrf.review.selection import select
    from napari_hcrf.settings import Settings
    from napari_hcrf.slides.synthetic import focus_box, write_synthetic
    from napari_hcrf.store.stamps import Mark

    settings, viewer = Settings(model=model), napari.Viewer()
    viewer.window.resize(1366, 740)
    for folded in layer_docks(viewer):
        folded.hide()
    dock = open_in_viewer(select([], settings.store), settings, viewer)
    session, current = dock.session, dock.current

    def wait(busy: Callable[[], object] = lambda: False) -> None:
        quiet_since = time.monotonic()
        while time.monotonic() < quiet_since + 1.5:
            QApplication.processEvents()
            time.sleep(0.01)
            if session.busy or busy():
                quiet_since = time.monotonic()

    def save(name: str) -> None:
        wait()
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[:-24, :, :3])
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(out / name, optimize=True)

    wait(lambda: current.running)
    save("classify.png")
    focus = focus_box(current.review.slide.shape)
    current.view.go_to(focus.grow(-focus.shape[0] // 8))
    wait()

    current.overlays.remove(PROBABILITY)
    current.overlays.add("CPEL patches")
    current.overlays.add("CPEL fields")
    dock.more_button.click()
    dock.more.headings["Show why"].click()
    save("why.png")
    current.overlays.remove("CPEL patches")
    current.overlays.remove("CPEL fields")
    current.overlays.add(PROBABILITY)

    dock.more_button.click()
    turns = np.linspace(0, 2 * np.pi, 60)[:, None]
    circle = np.hstack([np.sin(turns), np.cos(turns)]) * (1 + 0.1 * np.sin(3 * turns))
    for mark, centre in ((Mark.TUMOUR, (0.3, 0.25)), (Mark.BENIGN, (0.72, 0.7))):
        session.tools.take_up("lasso", mark)
        session.tools.gesture.corners = np.add(focus[:2], (circle * 0.14 + centre) * focus.shape).tolist()
        session.tools.gesture.confirm()
    save("edit.png")

    paths = [write_synthetic(scratch / f"sample-{n}.tif", seed=n, cancer=n % 2 == 0) for n in range(1, 5)]
    session.worklist.show(paths, settings)
    session.worklist.open(paths[1])
    wait(lambda: session.worklist.busy)
    current.change_opinion(verdict="abnormal")
    save("worklist.png")
    session.close()
    viewer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gastric")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Nothing of this machine's user, results or preferences gets into a picture.
        os.environ.update(HCRF_HOME=folder, NAPARI_CONFIG=str(Path(folder, "napari.yaml")), LOGNAME="user")
        make(options.model, Path(folder), options.out)
