"""What adapting gains and forgets, with corrections simulated from masks.

    python benchmarks/adapt.py DATA [--split test] [--model gastric]

For each case of the split with ten masked fields or more, a model adapts to five of them. It is then measured
on that case's other fields and on every other case's. The adapted models are thrown away.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_hcrf.settings import Settings
from napari_hcrf_training.adapting.adapt import adapt
from napari_hcrf_training.data.checks import load_split
from napari_hcrf_training.evaluation.evaluate import dice, is_cleared
from napari_hcrf_training.observe import observe


def main(data, split, model, scratch):
    cases = defaultdict(list)
    for item in load_split([data], split):
        if item.mask and item.case:
            cases[item.case].append(item)
    items = [item for fields in cases.values() for item in fields]

    def observed(name):
        return {item: observe(item, Settings(name, out=scratch / "results")) for item in items}

    def mean_dice(found, chosen):
        return np.mean([dice(found[item]) for item in chosen])

    before, rows = observed(model), []
    for number, fields in enumerate(fields for fields in cases.values() if len(fields) >= 10):
        corrected, started = fields[:: len(fields) // 5][:5], time.perf_counter()
        adapt(model, [replace(item, reviewed=True) for item in corrected], scratch / str(number), "auto", id)
        seconds, after = time.perf_counter() - started, observed(str(scratch / str(number)))
        rest, others = set(fields) - set(corrected), set(items) - set(fields)
        fall = 1 - (1 - mean_dice(after, rest)) / (1 - mean_dice(before, rest))
        cleared = sum(is_cleared(after[item].found) and not is_cleared(before[item].found) for item in items)
        rows.append((seconds, fall, mean_dice(after, others) - mean_dice(before, others), cleared))
        print(describe(rows[-1]), flush=True)
    print("Mean:", describe(np.mean(rows, axis=0)))


def describe(row):
    return (
        "{:.0f} s; Dice error falls by {:.1%}; other cases' Dice {:+.3f}; {:g} cancers newly cleared".format(
            *row
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default=Settings.model)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
