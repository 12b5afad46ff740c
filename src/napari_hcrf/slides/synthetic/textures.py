"""Seamless H&E-like textures, drawn from shapes: the stuff that the synthetic slide is made of."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from napari_hcrf.geometry import Pair

DRAWN_MPP = 0.5
FINEST_MPP = 0.25
RING = np.linspace(0, 2 * np.pi, 12, endpoint=False)

Colour = tuple[int, int, int]
GLASS: Colour = (243, 241, 244)
COLLAGEN: Colour = (232, 164, 196)
CYTOPLASM: Colour = (214, 138, 188)
MUCIN: Colour = (238, 208, 226)
NUCLEUS: Colour = (98, 58, 144)
BLOOD: Colour = (222, 74, 104)
TUMOUR: Colour = (184, 126, 188)
TUMOUR_NUCLEUS: Colour = (92, 52, 138)


class Canvas:
    """A square whose opposite edges meet. Lengths are in µm."""

    def __init__(self, period_um: int, seed: int) -> None:
        self.period = period_um
        self.random = np.random.default_rng([seed, period_um])
        self.image = Image.new("RGBA", (round(period_um / DRAWN_MPP),) * 2, (*COLLAGEN, 0))
        self._draw = ImageDraw.Draw(self.image)

    def fill(self, colour: Colour) -> None:
        self.image.paste((*colour, 255), (0, 0, *self.image.size))

    def scatter(self, count: int) -> np.ndarray:
        return self.random.uniform(0, self.period, (count, 2))

    def lattice(self, across: int, jitter: float) -> np.ndarray:
        rows, columns = np.divmod(np.arange(across**2), across)
        points = np.stack([columns + rows % 2 / 2, rows], axis=1)
        return (points + self.random.uniform(-jitter, jitter, points.shape)) * self.period / across

    def ovals(
        self, centres: np.ndarray, radii: Pair, angles: np.ndarray | None, colour: Colour, vary: float = 0.15
    ) -> None:
        count = len(centres)
        if angles is None:
            angles = self.random.uniform(0, np.pi, count)
        size = self.random.lognormal(0, vary, (count, 1)) * self.random.normal(
            1, vary / 3, (count, len(RING))
        )
        ring = (radii[0] * np.cos(RING) + 1j * radii[1] * np.sin(RING)) * size * np.exp(1j * angles)[:, None]
        self.polygons(centres[:, None] + np.stack([ring.real, ring.imag], axis=2), colour)

    def polygons(self, outlines: np.ndarray, colour: Colour) -> None:
        shades = 255 - (255 - np.array(colour)) * self.random.normal(1, 0.065, (len(outlines), 1))
        outlines = outlines - outlines.min(axis=1, keepdims=True) // self.period * self.period
        for shift in ((0, 0), (1, 0), (0, 1), (1, 1)):
            moved = (outlines - np.multiply(shift, self.period)) / DRAWN_MPP
            seen = (moved.max(axis=1) > 0).all(axis=1)
            points = moved[seen].reshape(-1, 2 * outlines.shape[1]).tolist()
            for outline, shade in zip(points, shades[seen].clip(0, 255).astype(int).tolist(), strict=True):
                self._draw.polygon(outline, (*shade, 255))

    def glands(self, centres: np.ndarray, radius: float, lobes: float) -> Callable[[float, int], np.ndarray]:
        """A function giving `count` points round each gland, at a share of the way to its edge."""
        shape = (len(centres), 1)
        size = radius * self.random.lognormal(0, 0.06 + lobes / 2, shape)
        waves = [
            (turns, self.random.uniform(0, depth, shape), self.random.uniform(0, 2 * np.pi, shape))
            for turns, depth in ((2, 0.12 + lobes), (3, 0.03 + lobes), (5, lobes / 2))
        ]

        def around(share: float, count: int) -> np.ndarray:
            angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
            reach = share * size * (1 + sum(depth * np.cos(n * angle + phase) for n, depth, phase in waves))
            return centres[:, None] + np.stack([reach * np.cos(angle), reach * np.sin(angle)], axis=2)

        return around


def _stroma(seed: int) -> Canvas:
    canvas = Canvas(592, seed)
    canvas.fill(COLLAGEN)
    for count, radii, colour in (
        (2600, (20, 1.8), (224, 144, 184)),
        (2200, (13, 1.3), (243, 218, 232)),
        (520, (5.5, 1.4), NUCLEUS),
    ):
        centres = canvas.scatter(count)
        grain = 0.7 * np.sin(centres * 2 * np.pi / canvas.period * (2, 3)).sum(axis=1)
        canvas.ovals(centres, radii, grain + canvas.random.normal(0, 0.2, count), colour, 0.25)
    canvas.ovals(canvas.scatter(260), (2.6, 2.4), None, NUCLEUS)
    vessels = canvas.scatter(10)
    canvas.ovals(vessels, (13, 10), None, MUCIN)
    canvas.ovals(np.repeat(vessels, 6, axis=0) + canvas.random.normal(0, 3.5, (60, 2)), (3, 2.5), None, BLOOD)
    return canvas


def _benign(seed: int) -> Canvas:
    """Evenly spaced round glands, each a single row of cells with small nuclei at the base."""
    canvas = Canvas(816, seed)
    centres, cells = canvas.lattice(8, 0.09), 30
    around = canvas.glands(centres, 40, 0)
    outward = np.tile(np.linspace(0, 2 * np.pi, cells, endpoint=False), len(centres))
    canvas.polygons(around(1.05, 40), MUCIN)
    canvas.polygons(around(1, 40), CYTOPLASM)
    canvas.ovals(around(0.52, cells).reshape(-1, 2), (9, 1.9), outward, MUCIN)
    nuclei = around(0.86, cells).reshape(-1, 2)
    canvas.ovals(nuclei + canvas.random.normal(0, 0.7, nuclei.shape), (3.6, 2.3), outward, NUCLEUS, 0.1)
    canvas.polygons(around(0.3, 40), GLASS)
    return canvas


def _cancer(seed: int) -> Canvas:
    """Fused, irregular glands, crowded with large dark nuclei of every size."""
    canvas = Canvas(688, seed)
    around = canvas.glands(canvas.lattice(10, 0.4), 37, 0.26)
    canvas.polygons(around(1.1, 48), TUMOUR)
    for share, cells in ((0.95, 22), (0.7, 17), (0.45, 11)):
        nuclei = around(share, cells).reshape(-1, 2)
        nuclei += canvas.random.normal(0, 2, nuclei.shape)
        canvas.ovals(nuclei, (5.2, 3.7), None, TUMOUR_NUCLEUS, 0.25)
        canvas.ovals(nuclei[::2], (2.2, 1.7), None, (146, 104, 176), 0.25)
    canvas.polygons(around(0.33, 48)[::2], MUCIN)
    canvas.ovals(canvas.scatter(900), (3.4, 2.8), None, TUMOUR_NUCLEUS, 0.3)
    return canvas


@lru_cache(maxsize=3)
def _drawn(kind: str, seed: int) -> Image.Image:
    image = {"stroma": _stroma, "benign": _benign, "cancer": _cancer}[kind](seed).image
    return image.filter(ImageFilter.BoxBlur(0.6))


@lru_cache(maxsize=24)
def _resized(kind: str, seed: int, mpp: float) -> np.ndarray:
    image = _drawn(kind, seed)
    side = math.ceil(image.width * DRAWN_MPP / mpp)
    resample = Image.Resampling.BOX if mpp > DRAWN_MPP else Image.Resampling.BILINEAR
    return np.asarray(image.resize((side, side), resample)).view(np.uint32)[..., 0]


def texture(kind: str, seed: int, mpp: float, rows_um: np.ndarray, columns_um: np.ndarray) -> Image.Image:
    """RGBA of "stroma", "benign" or "cancer" at these places, as pixels of `mpp` would see it."""
    texels = _resized(kind, seed, max(mpp, FINEST_MPP))
    per_um = len(texels) / (_drawn(kind, seed).width * DRAWN_MPP)
    rows, columns = ((um * per_um).astype(np.int64) % len(texels) for um in (rows_um, columns_um))
    return Image.fromarray(texels[rows].take(columns, axis=1)[..., None].view(np.uint8))
