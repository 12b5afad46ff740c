"""How the window responds on a generated slide. It needs a display: `xvfb-run -s "-screen 0 1366x768x24"`.

Strokes are Qt mouse events on the canvas, and "on screen" is the end of the next frame that is drawn.
napari reads a slide in the window's own thread unless NAPARI_ASYNC=1 is set, so try both.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_hcrf.gui.private import canvas_widget
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import focus_box, synthetic_slide
from napari_hcrf.store.stamps import Mark, Stamp

LEFT = Qt.MouseButton.LeftButton


class Bench:
    def __init__(self, model: str) -> None:
        self.viewer = napari.Viewer()
        self.viewer.window.resize(1366, 740)
        _, self.dock = self.viewer.window.add_plugin_dock_widget("napari-hcrf", "Classify")
        self.session, self.current = self.dock.session, self.dock.current
        self.current.settings = Settings(model=model)
        self.dock.use_model(model)
        self.canvas = canvas_widget(self.viewer)
        self.frames, self.peak_mb, self.beats = 0, np.zeros(2), []
        self.canvas.frameSwapped.connect(self._on_frame)
        self._heart, self._scales = QTimer(), QTimer()
        self._heart.timeout.connect(lambda: self.beats.append(time.perf_counter()))
        self._heart.start(5)
        self._scales.timeout.connect(self._weigh)
        self._scales.start(500)
        self.pause(1)

    def _on_frame(self) -> None:
        self.frames += 1

    def _weigh(self) -> None:
        networks = self.current.classifier.inference.process
        processes = [psutil.Process(), *([psutil.Process(networks.pid)] if networks else [])]
        sizes = [process.memory_info().rss / 1e6 for process in processes]
        self.peak_mb = np.maximum(self.peak_mb, (sizes[0], sum(sizes)))

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def pause(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.until(lambda: time.perf_counter() > end)

    def drawn(self, action: Callable[[], object], ready: Callable[[], object] = lambda: True) -> float:
        """Milliseconds from an action until a frame is drawn with `ready` true."""
        start = time.perf_counter()
        action()
        self.until(ready)
        frames = self.frames
        self.canvas.update()
        self.until(lambda: self.frames > frames)
        return (time.perf_counter() - start) * 1000

    def caught_up(self, action: Callable[[], object]) -> float:
        return self.drawn(action, lambda: not self.current.busy)

    def longest_stall(self, action: Callable[[], object]) -> float:
        self.beats = [time.perf_counter()]
        action()
        return float(np.diff([*self.beats, time.perf_counter()]).max() * 1000)

    def look_at(self, point: tuple[float, float], per_screen_px: float) -> None:
        view, camera = self.current.view, self.viewer.scene.camera
        camera.center, camera.zoom = tuple(view.to_world(point)), 1 / per_screen_px / view.image.scale[-1]

    def strokes(self, title: str) -> None:
        self.session.tools.take_up("paint")
        self.pause(1)
        shown, saved, measured = [], [], []
        editor_revision = self.current.review.editor.corrections.revision
        for row in range(-200, 200, 40):
            start = self.canvas.rect().center() + QPoint(-100, row)
            shown.append(self.drawn(lambda at=start: QTest.mousePress(self.canvas, LEFT, pos=at)))
            QTest.mouseMove(self.canvas, start + QPoint(200, 0))
            self.pause(0.05)
            editor = self.current.review.editor
            version, released = editor.version, time.perf_counter()
            QTest.mouseRelease(self.canvas, LEFT, pos=start + QPoint(200, 0))
            self.until(lambda editor=editor, before=version: editor.version != before and not editor.unsaved)
            saved.append((time.perf_counter() - released) * 1000)
            self.until(lambda: not self.session.navigator.busy and self.current.revision == editor_revision())
            measured.append((time.perf_counter() - released) * 1000)
            self.pause(0.3)
        report(f"stroke to screen, {title}", *shown)
        report(f"stroke to disk, {title}", *saved)
        if self.session.navigator.measures:
            report(f"stroke to foci and measures, {title}", *measured)

    def roam(self, centre: np.ndarray) -> None:
        for per_screen_px in (64, 16, 4, 1):
            for move in range(8):
                self.look_at(centre + move * 30 * per_screen_px, per_screen_px)
                self.pause(0.15)


def report(what: str, *milliseconds: float) -> None:
    worst = f" (median; worst {max(milliseconds):.0f})" if len(milliseconds) > 1 else ""
    print(f"{what:58}{statistics.median(milliseconds):7.0f} ms{worst}", flush=True)


def measure(options: argparse.Namespace) -> None:
    bench = Bench(options.model)
    current, shape = bench.current, (options.side, options.side)

    def show() -> None:
        current.slides.open(
            open_slide(options.slide) if options.slide else synthetic_slide(shape, options.mpp)
        )

    report("first picture", bench.drawn(show))
    shape = current.review.slide.shape
    centre = np.reshape(focus_box(shape), (2, 2)).mean(axis=0)
    bench.look_at(centre, 16)
    bench.pause(5)
    bench.strokes("idle")
    report("longest stall, idle, zooming and panning", bench.longest_stall(lambda: bench.roam(centre)))

    bench.look_at(centre + 3000, 16)
    bench.dock.classify()
    bench.until(lambda: not current.running or current.classifier.progress)
    report("longest stall in a run, watching", bench.longest_stall(lambda: bench.pause(options.seconds)))
    report("longest stall in a run, painting", bench.longest_stall(lambda: bench.strokes("in a run")))
    report("longest stall in a run, zooming and panning", bench.longest_stall(lambda: bench.roam(centre)))
    progress = current.classifier.progress
    print(
        f"(the run had done {progress.done} of {progress.total} tiles)" if progress else "(the run had ended)"
    )
    if options.whole:
        bench.until(lambda: not current.running)
        bench.look_at(centre, 16)
        bench.until(lambda: not bench.session.busy)
        bench.strokes("after the run")
    current.classifier.stop()

    random, rows, columns = np.random.default_rng(0), *np.indices((60, 60))
    dab = (np.hypot(rows - 30, columns - 30) < 25) * np.uint8(Mark.BENIGN)
    corners = random.integers(0, min(shape) - 1000, (options.stamps, 2)).tolist()
    current.review.editor.add(
        "paint", [Stamp(*corner, int(random.choice([1, 4, 16])), dab) for corner in corners]
    )
    current.flush()
    bench.viewer.layers.clear()
    bench.pause(0.5)
    report(f"reopen, with all layers and {options.stamps} stamps", bench.caught_up(show))
    bench.until(lambda: not bench.session.busy)
    bench.strokes(f"{options.stamps} stamps in view")
    report("undo", bench.caught_up(bench.session.tools.undo))
    report(
        "threshold",
        *(
            bench.caught_up(lambda x=x: current.edit(lambda review: review.set_threshold(x)))
            for x in (0.6, 0.7, 0.8)
        ),
    )
    for what, size in zip(("the window", "the window and the networks"), bench.peak_mb, strict=True):
        print(f"{'peak memory of ' + what:58}{size:7.0f} MB")
    bench.session.close()
    bench.viewer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100_000, help="of the generated slide, in pixels")
    parser.add_argument("--mpp", type=float, default=0.25)
    parser.add_argument("--slide", type=Path, help="use this file, of at least 15,000 px a side, instead")
    parser.add_argument("--model", default=Settings.model)
    parser.add_argument("--seconds", type=float, default=15, help="to watch the run for")
    parser.add_argument("--whole", action="store_true", help="let the run finish before reopening")
    parser.add_argument("--stamps", type=int, default=5000)
    with tempfile.TemporaryDirectory() as home:
        os.environ["HCRF_HOME"] = home
        measure(parser.parse_args())


if __name__ == "__main__":
    main()
