"""What five strokes do for an outline, and how long a stroke waits for its proposal.

    python benchmarks/scribbles.py dice DATA [--split test] [--model gastric] [--no-forest]
    python benchmarks/scribbles.py speed SLIDE [--model gastric]

`dice` takes the split's masked images that have a case. A simulated reader draws each stroke along the middle
of the largest connected error. The same strokes are then tried as plain paint over the model's attention, and
as the training data of a random forest. Both also get a reader of their own, who answers their errors;
the forest's puts the second stroke on the largest region of the other class.
Unmarked tissue counts as benign, except in a reviewed image, where it does not count.

`speed` draws five strokes on each of a slide's three largest fragments, through the worker process.
"""

import argparse
import queue
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize
from sklearn.ensemble import RandomForestClassifier

from napari_hcrf.engine.api import classify_with
from napari_hcrf.engine.scribbles.proposing import Proposer
from napari_hcrf.engine.scribbles.request import OutlineRequest, Preparing
from napari_hcrf.engine.worker.client import Inference
from napari_hcrf.geometry import Box
from napari_hcrf.review.reading import Reading
from napari_hcrf.review.scribbles import Stroke, as_paint
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.store.run import TISSUE
from napari_hcrf.store.stamps import Mark
from napari_hcrf_training.data.checks import load_split
from napari_hcrf_training.data.truth import Label, Truth

STROKES = 5
LONGEST_STROKE_UM, PAINT_WIDTH_UM = 2000, 30
FOREST_SITE_PX, FOREST_SIGMA_PX = 4, 16
"""The forest is asked about every fourth pixel, as the networks' features are. Its filters see every one."""


def largest(mask):
    parts, count = ndimage.label(mask)
    return parts == np.bincount(parts[mask]).argmax() if count else mask


def stroke_along(region, is_tumour, layout):
    """A stroke down the middle of a connected region of the grid, clear of its edge."""
    box = Box.around(region)
    depth = ndimage.distance_transform_edt(np.pad(region[box.slices], 1))
    skeleton = skeletonize(largest(depth >= depth.max() / 3))
    paths, end = MCP_Geometric(np.where(skeleton, 1.0, -1.0)), tuple(np.argwhere(skeleton)[0])
    for _ in range(2):  # The point that is furthest from any other is one end of the longest path.
        lengths, _ = paths.find_costs([end])
        end = np.unravel_index(np.where(np.isfinite(lengths), lengths, -1).argmax(), lengths.shape)
    points = np.array(paths.traceback(end))
    points = points[abs(lengths[*points.T] - lengths[end] / 2) <= LONGEST_STROKE_UM / layout.mpp / 2]
    points = (points + box[:2] - 0.5) * layout.step
    return Stroke(tuple(map(tuple, points.tolist())), bool(is_tumour), box.scale(layout.step))


def request_for(run, settings, box):
    return OutlineRequest(run.path, run.path.parents[1], "Reader", run.layout.threshold, settings, (), (box,))


class Trial:
    """One image. Each way of outlining takes the strokes so far, and gives a mask on the run's grid."""

    def __init__(self, item, slide, settings):
        run = classify_with(slide, settings).run
        self.slide, self.layout, self.grid = slide, run.layout, Box.of(run.layout.shape)
        self.request, self.proposer = request_for(run, settings, Box.of(slide.shape)), Proposer()
        maps = run.maps(self.grid)
        with closing(Truth(item, slide)) as truth:
            labels = truth.labels(self.grid, run.layout.step)
        self.truth, self.counted = labels == Label.TUMOUR, labels != Label.UNKNOWN
        self.model, self.tissue = maps.attention(run.layout.threshold), maps.content == TISSUE
        self._filtered = None

    def dice(self, found):
        return 2 * (found & self.truth).sum() / ((found & self.counted).sum() + self.truth.sum())

    def read(self, outline):
        """The strokes of a reader who works with this way of outlining, and the Dice after each."""
        strokes, found, scores = [], self.model, []
        for _ in range(STROKES):
            missed = largest(self.truth & ~found & self.tissue)
            false = largest(found & ~self.truth & self.tissue & self.counted)
            if outline == self.forest and len(strokes) == 1:  # It needs both classes.
                benign = ~self.truth & self.counted
                is_tumour = not strokes[0].is_tumour
                other = largest((self.truth if is_tumour else benign) & self.tissue)
                missed, false = other & is_tumour, other & (not is_tumour)
            if missed.any() or false.any():
                is_tumour = missed.sum() >= false.sum()
                strokes.append(stroke_along(missed if is_tumour else false, is_tumour, self.layout))
                found = outline(strokes)
            scores.append(self.dice(found))
        return strokes, scores

    def replay(self, outline, strokes):
        return [self.dice(outline(strokes[:count])) for count in range(1, STROKES + 1)]

    def scribbles(self, strokes):
        *_, proposal = self.proposer.steps(replace(self.request, strokes=tuple(strokes)), lambda: self.slide)
        return proposal.read(self.grid, self.layout.step) == Mark.TUMOUR

    def paint(self, strokes, under=None):
        painted = self._painted(strokes)
        return np.where(painted, painted == Mark.TUMOUR, self.model if under is None else under) & self.tissue

    def forest(self, strokes):
        """It cannot be trained until both classes are drawn, so until then the strokes are only paint."""
        wanted, features = self._forest_features()
        labels = self._at_sites(self._painted(strokes))[wanted]
        if len(set(labels.tolist()) - {0}) < 2:
            return self.paint(strokes)
        forest = RandomForestClassifier(50, class_weight="balanced", random_state=0)
        found = np.zeros(wanted.shape, bool)
        found[wanted] = forest.fit(features[labels > 0], labels[labels > 0]).predict(features) == Mark.TUMOUR
        found = found.repeat(FOREST_SITE_PX, 0).repeat(FOREST_SITE_PX, 1)
        return self.paint(strokes, found[self.grid.slices])

    def _painted(self, strokes):
        width = PAINT_WIDTH_UM / self.layout.mpp * self.layout.step[0]
        return as_paint(strokes, width).read(self.grid, self.layout.step)

    @staticmethod
    def _at_sites(values):
        return values[::FOREST_SITE_PX, ::FOREST_SITE_PX]

    def _forest_features(self):
        """Which sites count, and their features."""
        if self._filtered is None:
            wanted = self._at_sites(ndimage.maximum_filter(self.tissue & self.counted, 2 * FOREST_SITE_PX))
            rows, found = np.cumsum(wanted).reshape(wanted.shape) - 1, None
            for tile in self.grid.tiles(512):
                if (own := wanted[(sites := tile.scale(1 / FOREST_SITE_PX).slices)]).any():
                    given = tile.grow(4 * FOREST_SIGMA_PX).clip(self.grid)
                    pixels = self.slide.read(given, self.layout.step)
                    planes = multiscale_basic_features(pixels, sigma_max=FOREST_SIGMA_PX, channel_axis=-1)
                    found = np.empty((wanted.sum(), planes.shape[-1]), "f") if found is None else found
                    found[rows[sites][own]] = self._at_sites(planes[tile.within(given).slices])[own]
            self._filtered = wanted, found
        return self._filtered


def measure_dice(path, settings, split, forest):
    rows, cases = [], []
    for item in (item for item in load_split([path], split) if item.mask and item.case):
        with item.open() as slide:
            trial = Trial(item, slide, settings)
            strokes, scores = trial.read(trial.scribbles)
            row = {"Scribbles": scores}
            for name, outline in [("Paint", trial.paint), ("Forest", trial.forest)][: 1 + forest]:
                row[f"{name}, same strokes"] = trial.replay(outline, strokes)
                row[f"{name}, own strokes"] = trial.read(outline)[1]
            rows.append({name: [trial.dice(trial.model), *scores] for name, scores in row.items()})
        cases.append(item.case)
        if item.is_slide:
            report(item.image.name, rows[-1:], cases[-1:])
    report(f"Mean of {len(rows)} images from {len(set(cases))} cases", rows, cases)


def report(title, rows, cases):
    """Dice after 0 to 5 strokes, and the fall in its error with a 95% interval from resampling the cases."""
    print(title)
    owners = np.unique(cases, return_inverse=True)[1]
    count = owners.max() + 1
    weights = np.random.default_rng(0).multinomial(count, [1 / count] * count, 2000)[:, owners]
    for name in rows[0]:
        errors = 1 - np.array([row[name] for row in rows])
        low, high = np.percentile(1 - weights @ errors[:, -1] / (weights @ errors[:, 0]), (2.5, 97.5))
        scores = " ".join(f"{score:.3f}" for score in 1 - errors.mean(0))
        fall = f"{1 - errors[:, -1].sum() / errors[:, 0].sum():.0%}" + f" ({low:.0%} to {high:.0%})" * int(
            count > 1
        )
        print(f"  {name:22} {scores}  error falls by {fall}", flush=True)


def measure_speed(path, settings, **_):
    answers = queue.SimpleQueue()
    inference = Inference(print, print, lambda _, answer: answers.put(answer))

    def timed(request):
        """Seconds on the clock, and of the worker's CPU, until the proposal."""
        started, used = time.perf_counter(), sum(worker.cpu_times()[:2])
        inference.outline(slide, request)
        while isinstance(answer := answers.get(), Preparing):
            pass
        if isinstance(answer, str):
            raise SystemExit(answer)
        return time.perf_counter() - started, sum(worker.cpu_times()[:2]) - used

    with open_slide(path) as slide, closing(inference):
        inference.warm(settings)
        worker, run = psutil.Process(inference.process.pid), classify_with(slide, settings).run
        measures, random = Reading(run.path.parents[1], slide).measure(), np.random.default_rng(0)
        for fragment in sorted(measures.fragments, key=lambda each: -each.tissue_area_mm2)[:3]:
            blocks = measures.fragment_numbers == fragment.number
            request = replace(request_for(run, settings, fragment.box), blocks=(measures.lattice, blocks))
            times, millimetre = [], 1000 / slide.known_spacing_um()[0]
            for number in range(1 + STROKES):
                start = (random.choice(np.argwhere(blocks)) + 0.5) * measures.lattice.step
                stroke = Stroke(
                    (tuple(start), (start[0], start[1] + millimetre)), number % 2 == 0, fragment.box
                )
                times.append(timed(request := replace(request, strokes=(*request.strokes, stroke))))
            print(
                "{:.1f} mm²: features and a first proposal {:.2f} s ({:.2f} of CPU); ".format(
                    fragment.tissue_area_mm2, *times[0]
                )
                + "slowest later stroke {:.2f} s ({:.2f} of CPU); ".format(*np.max(times[1:], axis=0))
                + f"worker's memory {worker.memory_info().rss / 2**20:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=("dice", "speed"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default=Settings.model)
    parser.add_argument("--forest", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--out", type=Path, help="keep the classifications here, and use those that are there"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure = measure_dice if options.measure == "dice" else measure_speed
        chosen = Settings(options.model, out=options.out or Path(folder))
        measure(options.path, chosen, split=options.split, forest=options.forest)
