"""Fit the gauge, which tells a pixel's size from the cells, on the `train` split of some data sets.

python -m napari_hcrf_training.gauge OUT.safetensors WHOLE_SLIDES FIELDS...
"""

import io
import math
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

from napari_hcrf.exchange.datasets import list_dataset
from napari_hcrf.exchange.datasets.entry import Entry
from napari_hcrf.geometry import Box
from napari_hcrf.models.gauge import PATCH_MPP, PATCH_PX, Gauge, densities_of
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.tissue.finding import survey

STEPS, BATCH = 9000, 96
OCTAVES = (-2.0, 3.0)
REGION_PX, REGIONS_A_SLIDE, FIELDS_A_SET = 768, 24, 250
SLIDES_SHARE = 0.75

Region = tuple[float, list[Image.Image]]
"""The pixel size of a piece of tissue, and the piece at full, half and quarter size."""


def regions_of(item: Entry, random: np.random.Generator) -> list[Region]:
    """A field whole, or pieces from all over a slide's tissue."""
    with open_slide(item.image) as opened:
        slide = opened.scaled(Settings(mpp=item.mpp, force_mpp=item.mpp is not None))
        mpp, boxes = slide.known_spacing_um()[0], [Box.of(slide.shape)]
        if max(slide.shape) > 2 * REGION_PX:
            centres = random.choice(np.argwhere(survey(slide, 16 * mpp).tissue), REGIONS_A_SLIDE) * 16
            boxes = [Box(*at, *at).grow(REGION_PX // 2).clip(boxes[0]) for at in centres.tolist()]
        pieces = [Image.fromarray(slide.read(box)) for box in boxes]
    return [(mpp, [piece, piece.reduce(2), piece.reduce(4)]) for piece in pieces]


def draw(
    sets: list[list[Region]], shares: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A patch of tissue at a random pixel size, and that size in octaves."""
    while True:
        octaves = random.uniform(*OCTAVES)
        regions = sets[random.choice(len(sets), p=shares)]
        mpp, levels = regions[random.integers(len(regions))]
        ratio = PATCH_MPP * 2**octaves / mpp
        level = int(np.clip(math.log2(ratio) - random.random(), 0, 2))
        image, side = levels[level], PATCH_PX * ratio / 2**level
        # Enlarged pixels are soft, and would teach it that softness means a fine scale.
        if side > min(image.size) or ratio < (0.85 if octaves > -1 else 0.45):
            continue
        left, top = (random.uniform(0, each - side) for each in image.size)
        patch = image.resize((PATCH_PX,) * 2, Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        if random.random() < 0.15:
            patch.save(packed := io.BytesIO(), "JPEG", quality=int(random.integers(50, 95)))
            patch = Image.open(packed)
        pixels = np.rot90(np.asarray(patch), int(random.integers(4)))
        if (pixels[::4, ::4, 1] < 215).mean() > 0.3:
            return pixels, octaves


def vary(densities: Tensor) -> Tensor:
    """Change the stain, focus, sharpening and noise, none of which says anything of the scale."""
    count = len(densities)
    mixing = torch.eye(3) * (0.25 * torch.randn(count, 3, 1)).exp() + 0.08 * torch.randn(count, 3, 3)
    varied = torch.einsum("nij,njyx->niyx", mixing, densities).clamp_min(1e-3)
    varied = varied ** (0.2 * torch.randn(count, 1, 1, 1)).exp() * (0.4 * torch.randn(count, 1, 1, 1)).exp()
    for _ in range(2):
        padded = functional.pad(varied, (1, 1, 1, 1), "replicate")
        soft = (padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]) / 4
        soft = (soft[..., :-2] + 2 * soft[..., 1:-1] + soft[..., 2:]) / 4
        amounts = torch.empty(count, 1, 1, 1).uniform_(-0.6, 1) * (torch.rand(count, 1, 1, 1) < 0.5)
        varied = varied.lerp(soft, amounts)
    return varied + 0.02 * torch.rand(count, 1, 1, 1) ** 2 * torch.randn(PATCH_PX, PATCH_PX)


def fit(folders: list[Path]) -> Gauge:
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    by_set: dict[str, list[Region]] = defaultdict(list)
    for folder in folders:
        items = [item for item in list_dataset(folder, folder.name, []) if item.split == "train"]
        for index in random.permutation(len(items))[:FIELDS_A_SET]:
            by_set[folder.name] += regions_of(items[index], random)
    sets = list(by_set.values())
    shares = np.array([SLIDES_SHARE, *[(1 - SLIDES_SHARE) / max(len(sets) - 1, 1)] * (len(sets) - 1)])
    gauge = Gauge()
    optimiser = torch.optim.AdamW(gauge.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        patches, truth = zip(*(draw(sets, shares / shares.sum(), random) for _ in range(BATCH)), strict=True)
        octaves, variance = gauge(vary(densities_of(np.stack(patches))))
        losses = functional.gaussian_nll_loss(octaves, torch.tensor(truth), variance, reduction="none")
        optimiser.zero_grad()
        # Weighted so that hard patches are still learnt, and not merely given a wide variance.
        (losses * variance.detach().sqrt()).mean().backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(
                f"step {step}: off by {(octaves - torch.tensor(truth)).abs().mean():.2f} octaves", flush=True
            )
    return gauge


if __name__ == "__main__":
    fitted = fit([Path(folder) for folder in sys.argv[2:]])
    save_file({name: values.contiguous() for name, values in fitted.state_dict().items()}, sys.argv[1])
