"""The segmentations that the papers compare with. None learns; each takes the darker part for cancer."""

from collections.abc import Callable

import numpy as np
import torch
from skimage import color, filters, segmentation
from sklearn.cluster import KMeans

from napari_hcrf.hcrf.smoothing import mean_field


def otsu(pixels: np.ndarray) -> np.ndarray:
    grey = color.rgb2gray(pixels)
    return grey < filters.threshold_otsu(grey)


def watershed(pixels: np.ndarray) -> np.ndarray:
    """Floods the gradient from the darkest and the brightest quarter."""
    grey = filters.gaussian(color.rgb2gray(pixels), 2)
    dark, bright = np.quantile(grey, (0.25, 0.75))
    return segmentation.watershed(filters.sobel(grey), np.select([grey < dark, grey >= bright], [1, 2])) == 1


def k_means(pixels: np.ndarray) -> np.ndarray:
    colours = pixels.reshape(-1, 3).astype(np.float32)
    clusters = KMeans(2, n_init=1, random_state=0).fit(colours[:: max(1, len(colours) // 10_000)])
    return (clusters.predict(colours) == clusters.cluster_centers_.sum(1).argmin()).reshape(pixels.shape[:2])


def markov_random_field(pixels: np.ndarray) -> np.ndarray:
    """A Gaussian for each of Otsu's classes, under a Potts prior."""
    grey, dark = color.rgb2gray(pixels), otsu(pixels)
    if not dark.any():
        return dark
    spreads = [grey[side].std() + 1e-3 for side in (dark, ~dark)]
    cancer, benign = (
        -np.log(spread) - ((grey - grey[side].mean()) / spread) ** 2 / 2
        for side, spread in zip((dark, ~dark), spreads, strict=True)
    )
    logits = torch.from_numpy(cancer - benign)
    return (mean_field(logits, torch.ones_like(logits), 1.0, 10) > 0.5).numpy()


METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Otsu": otsu,
    "Watershed": watershed,
    "k-means": k_means,
    "MRF": markov_random_field,
}
