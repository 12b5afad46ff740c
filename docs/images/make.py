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
    from napari_hcrf.gui.layers.drawing import ATTENTION, ERASED, PROBABILITY, WET_TUMOUR
    from napari_hcrf.review.selection import select
    from napari_hcrf.settings import Settings
    from napari_hcrf.slides.synthetic import focus_box, write_synthetic

    settings, viewer = Settings(model=model), napari.Viewer()
    viewer.window.resize(1366, 740)
    dock = open_in_viewer(select([], settings.store), settings, viewer)
    session, current = dock.session, dock.current

    def wait(busy: Callable[[], object] = lambda: False) -> None:
        quiet_since = time.monotonic()
        while time.monotonic() < quiet_since + 1.5:
            QApplication.processEvents()
            time.sleep(0.01)
            if session.busy or busy():
                quiet_since = time.monotonic()

    def save(name: str, first_column: int = 0) -> None:
        wait()
        picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[:-24, first_column:, :3])
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(out / name, optimize=True)

    wait(lambda: current.running)
    save("classify.png")
    canvas_left = dock.native.window().centralWidget().x()
    focus = focus_box(current.review.slide.shape)
    current.view.go_to(focus.grow(-focus.shape[0] // 8))
    wait()

    current.overlays.remove(PROBABILITY)
    current.overlays.add("CPEL patches")
    current.overlays.add("CPEL fields")
    dock.tabs.setCurrentWidget(dock.more)
    dock.more.headings["Show why"].click()
    save("why.png", canvas_left)
    current.overlays.remove("CPEL patches")
    current.overlays.remove("CPEL fields")
    current.overlays.add(PROBABILITY)

    layer = viewer.layers[ATTENTION]
    session.use_tool("paint", WET_TUMOUR)
    for label, start, end in ((WET_TUMOUR, (0.3, 0.2), (0.13, 0.55)), (ERASED, (0.85, 0.45), (0.7, 0.8))):
        with layer.block_history():
            for share in np.linspace(start, end, 60):
                point = np.add(focus[:2], share * focus.shape)
                layer.paint(layer.world_to_data(current.view.to_world(point)), label)
        wait()
    dock.tabs.setCurrentWidget(dock.edit)
    save("edit.png", canvas_left)

    paths = [write_synthetic(scratch / f"sample-{n}.tif", seed=n, cancer=n % 2 == 0) for n in range(1, 5)]
    session.worklist.show(paths, settings)
    session.worklist.open(paths[1])
    wait(lambda: session.worklist.busy)
    current.change_opinion(verdict="abnormal")
    dock.tabs.setCurrentWidget(dock.slides)
    save("worklist.png", canvas_left)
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
