"""The classifier that strokes teach: a Gaussian process for how far the model's log odds must move.

Its prior is the model, so tissue that is unlike every stroke, and far from them, stays as the model has it.
The numbers were fitted on train and val data, to the simulated reader of `benchmarks/scribbles.py`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_ALIKE_WEIGHT, _ALIKE_FALL = 2.0, 0.7
"""The kernel's term for like tissue anywhere, and how fast it falls as the features differ."""
_BESIDE_WEIGHT, _BESIDE_FALL, _BESIDE_MM = 1.2, 0.15, 0.045
"""Its term for the tissue beside a stroke, which also falls as a Gaussian of this width."""
_REACH_MM = 5 * _BESIDE_MM
_ODDS_WEIGHT = 0.15
"""Of the model's log odds, as one more feature."""
_STROKE_NOISE, _MARK_NOISE, _ANCHOR_NOISE = 0.07, 1.0, 15.0
"""The more noise an example is given, the less it binds."""
_MARGIN, _USUAL_STROKE_MM, _LONGEST_STROKE_MM, _LENGTH_POWER = 1.3, 0.25, 2.0, 0.3
_SURE, _OVERSHOOT = 1.0, 0.4
"""The model is sure this far from its threshold, in log odds."""
_ANCHORS = 24
_SITES_AT_ONCE = 1024


class Sites(NamedTuple):
    """A row for each site."""

    features: Tensor
    """(sites, scales, values)."""
    places_mm: Tensor
    odds: Tensor
    """The model's log odds, less those of its threshold."""

    def where(self, chosen: Tensor | slice) -> "Sites":
        return Sites(*(column[chosen] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["Sites"]) -> "Sites":
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class Examples(NamedTuple):
    sites: Sites
    is_tumour: Tensor
    stroke_mm: Tensor
    """The length of the stroke that each site is on; NaN for a site of a mark."""


class Learner:
    """Fits itself to `examples`. `sample` is of all the tissue at hand, and sets what counts as unlike."""

    def __init__(self, examples: Examples, sample: Sites) -> None:
        features = sample.features.float()
        self._mean = features.mean(0)
        spread = (features - self._mean).square().sum(2, keepdim=True).mean(0) * len(self._mean)
        self._gain = spread.clamp_min(1e-6).rsqrt()

        # A long stroke answers a large error, so it pushes further past the threshold than a dab does.
        length = examples.stroke_mm.nan_to_num(_USUAL_STROKE_MM).clamp_max(_LONGEST_STROKE_MM)
        margin, sign = _MARGIN * (length / _USUAL_STROKE_MM) ** _LENGTH_POWER, examples.is_tumour * 2.0 - 1
        # Where the model is right, an example only holds it there. Where it is sure and wrong, like tissue
        # gets just a part of the change, so the example asks for more.
        wrong = -sign * examples.sites.odds
        wanted = sign * (margin + wrong + _OVERSHOOT * (wrong - _SURE).clamp_min(0)).clamp_min(0)
        noise = torch.where(examples.stroke_mm.isnan(), _MARK_NOISE, _STROKE_NOISE)

        # The model's surest tumour is held in place, weakly, or a first benign stroke would clear it all.
        odds, surest = sample.odds.topk(min(_ANCHORS, len(sample.odds)))
        held = sample.where(surest[odds > _SURE])
        sites, padding = Sites.joined([examples.sites, held]), (0, len(held.odds))
        wanted, noise = functional.pad(wanted, padding), functional.pad(noise, padding, value=_ANCHOR_NOISE)
        self._vectors, self._places_mm = self._as_vectors(sites), sites.places_mm
        self._weights = torch.linalg.solve(self._kernel(sites) + noise.diag(), wanted)

    def change(self, sites: Sites) -> Tensor:
        """What to add to each site's log odds."""
        starts = range(0, len(sites.odds), _SITES_AT_ONCE)
        parts = (sites.where(slice(start, start + _SITES_AT_ONCE)) for start in starts)
        return torch.cat([self._kernel(part) @ self._weights for part in parts])

    def _as_vectors(self, sites: Sites) -> Tensor:
        features = (sites.features - self._mean).mul_(self._gain).flatten(1)
        return torch.cat([features, _ODDS_WEIGHT * sites.odds[:, None]], 1)

    def _kernel(self, sites: Sites) -> Tensor:
        """(sites, examples)."""
        vectors, places = self._as_vectors(sites), sites.places_mm
        unlike = torch.addmm(self._vectors.square().sum(1)[:, None], self._vectors, vectors.T, alpha=-2)
        unlike += vectors.square().sum(1)
        gaps = (self._places_mm - self._places_mm.clamp(places.amin(0), places.amax(0))).norm(dim=1)
        close = (gaps < _REACH_MM).nonzero()[:, 0]
        apart = torch.hypot(*(self._places_mm[close, axis, None] - places[:, axis] for axis in (0, 1)))
        beside = _term(_BESIDE_WEIGHT, _BESIDE_FALL * unlike[close] + (apart / _BESIDE_MM).square() / 2)
        return _term(_ALIKE_WEIGHT, unlike.mul_(_ALIKE_FALL)).index_add_(0, close, beside).T


def _term(weight: float, distance: Tensor) -> Tensor:
    """Overwrites `distance`. The limit keeps out numbers too small to be normal, which are slow on a CPU."""
    return distance.clamp_max_(30).neg_().exp_().mul_(weight)
