"""A training step of each scale of `gastric`: `python benchmarks/training.py DATA...`."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from napari_hcrf.models.model import Model
from napari_hcrf_training.data.checks import load_split
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.fitting.dense import DenseTraining
from napari_hcrf_training.recipe import load_recipe

STEPS = 20


def measure(recipe, scale, items, scratch):
    schedule = recipe.schedules[scale.name]
    limit = schedule.max_mpp or scale.max_mpp
    items = [item for item in items if item.coarsest_mpp <= limit and schedule.uses(item)]
    short = {scale.name: schedule.model_copy(update={"steps": STEPS, "mining_rounds": 0})}
    (network,), started, ends = Model(recipe.model).networks(scale.name), time.perf_counter(), []
    with closing(Chips(items, recipe.model.mpp / scale.zoom, schedule, scratch)) as chips:
        cutting = time.perf_counter() - started
        training = DenseTraining(network, recipe.model_copy(update={"schedules": short}), scale, chips)
        training.run(scratch / "checkpoint", lambda *_: ends.append(time.perf_counter()))
        step, started = np.median(np.diff(ends)), time.perf_counter()
        list(training.examples(STEPS))
        drawing = (time.perf_counter() - started) / STEPS
    print(
        f"{scale.name}: {len(items)} images cut in {cutting:.0f} s; a step takes {step:.2f} s, "
        f"{drawing / step:.0%} of it to draw the batch; "
        f"{schedule.steps} steps would take {schedule.steps * step / 60:.0f} min"
    )


if __name__ == "__main__":
    gastric, given = load_recipe("gastric"), load_split([Path(folder) for folder in sys.argv[1:]], "train")
    for each in gastric.model.scales:
        with tempfile.TemporaryDirectory() as folder:
            measure(gastric, each, given, Path(folder))
