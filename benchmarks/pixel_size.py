"""How often a true pixel size is doubted, and a false one noticed: python benchmarks/pixel_size.py DATA...

It classifies up to 30 `val` fields of each data set, or four pieces of each of its `val` slides.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import napari_hcrf
from napari_hcrf.engine import conclusion
from napari_hcrf.exchange.datasets import list_dataset
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.verdict import decide
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.tissue.finding import survey

FACTORS = (1, 0.5, 0.25, 2, 4)
PIECE_PX = 1400


def fields(folder, random):
    items = [item for item in list_dataset(folder, folder.name, []) if item.split == "val"]
    for item in (items[index] for index in random.permutation(len(items))[:30]):
        with open_slide(item.image) as slide:
            mpp, boxes = item.mpp or slide.spacing_um[0], [Box.of(slide.shape)]
            if min(slide.shape) > 2 * PIECE_PX:
                tissue = survey(replace(slide, spacing_um=(mpp, mpp)), 16 * mpp).tissue
                centres = random.choice(np.argwhere(tissue), 4) * 16
                boxes = [Box(*at, *at).grow(PIECE_PX // 2).clip(boxes[0]) for at in centres.tolist()]
            yield from ((slide.read(box), mpp, item.label) for box in boxes)


def judge(pixels, mpp, store):
    """The summary, and the verdict that there would be without the check."""
    with mock.patch.object(conclusion, "decide", wraps=decide) as spy:
        summary = napari_hcrf.classify(pixels, mpp, out=store).summary
    if not spy.called:
        return summary, summary.verdict
    found, limits = spy.call_args.args
    return summary, decide(replace(found, wrong_pixel_size=False), limits)[0]


for folder in map(Path, sys.argv[1:]):
    counts = {factor: Counter() for factor in FACTORS}
    for pixels, mpp, label in fields(folder, np.random.default_rng(0)):
        with tempfile.TemporaryDirectory() as store:
            judged = {factor: judge(pixels, mpp * factor, Path(store)) for factor in FACTORS}
        is_cancer = label == "abnormal" and judged[1][1] != "normal"
        for factor, (summary, unchecked) in judged.items():
            doubted, cleared = summary.apparent_mpp is not None, unchecked == "normal"
            counts[factor].update(
                images=1,
                doubted=int(doubted),
                would_be_normal=int(cleared),
                held_back=int(cleared and doubted),
                cancers_would_be_normal=int(is_cancer and cleared),
                cancers_held_back=int(is_cancer and cleared and doubted),
            )
    for factor, count in counts.items():
        print(folder.name, f"× {factor}", dict(count), flush=True)
