"""Measure a slide: its fragments, its foci, and the figures of a report, for the model and for a reader."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from napari_hcrf.geometry import Box, Pair, block_sums
from napari_hcrf.review.blocks import Lattice
from napari_hcrf.review.figures import Figures, Measures
from napari_hcrf.review.foci import GAP_MM, Focus, entries, status_of
from napari_hcrf.review.fragments import Fragment, find_fragments
from napari_hcrf.review.grid import Grid
from napari_hcrf.review.known import CLASSES, TUMOUR, Known, is_any, is_tissue, model_calls, with_marks
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.run import CERTAIN

_SIGNET_SHARE = 0.3


class _Sums(NamedTuple):
    """A plane for each, of how many pixels in each block are so."""

    tissue: np.ndarray
    model: np.ndarray
    attention: np.ndarray
    probability: np.ndarray
    """Summed over the attention."""
    accepted: np.ndarray
    rejected: np.ndarray
    marked: np.ndarray
    """This and the two before are within the attention."""
    tumour: np.ndarray
    dysplasia: np.ndarray
    unsure: np.ndarray
    reviewed: np.ndarray
    confirmed: np.ndarray
    """The part of `tumour` that is the reader's."""


class Measurer:
    """Counts on the predictions' own grid, and again only what has changed. One thread at a time may call."""

    def __init__(self, predictions: Predictions, corrections: Corrections | None = None) -> None:
        self._predictions, self._corrections, self._layout = predictions, corrections, predictions.layout
        self._lattice = Lattice.over(Grid.of_run(predictions.run))
        self._pixel_mm2 = self._layout.mpp**2 / 1e6
        # Pages of glass are never written, so they take no memory.
        self._sums = _Sums(*np.zeros((len(_Sums._fields), *self._lattice.shape), np.float32))
        self._counted: dict[Box, tuple] = {}
        self._kept: dict[str, tuple[object, Any]] = {}

    def measure(self, threshold: float | None = None, excluded: Collection[Pair] = ()) -> Measures:
        """`excluded` has a level-0 point in each fragment to leave out of the reader's figures."""
        threshold, sums = threshold or self._layout.threshold, self._sums
        version, has_marks = self._predictions.version, self._count_tiles(threshold)
        numbers, fragments, model = self._keep("fragments", version, self._find_fragments)
        blocks = filter(None, map(self._lattice.block_at, excluded))
        left_out = {int(numbers[block]) for block in blocks} - {0}
        is_readers = has_marks or bool(left_out) or threshold != self._layout.threshold
        tissue, tumour, dysplasia, unsure, reviewed, confirmed = (
            self._by_part(
                numbers, sums.tissue, sums.tumour, sums.dysplasia, sums.unsure, sums.reviewed, sums.confirmed
            )
            * self._pixel_mm2
        )
        counted = np.array([fragment.number not in left_out for fragment in fragments], bool)
        foci = self._keep("foci", (version, threshold), self._find_foci, numbers)
        return Measures(
            threshold,
            self._with_status([focus for entry in entries(foci) for focus in entry]),
            [
                replace(fragment, tissue_area_mm2=area, tumour_area_mm2=involved, excluded=not counts)
                for fragment, area, involved, counts in zip(
                    fragments, tissue.tolist(), tumour.tolist(), counted, strict=True
                )
            ],
            model,
            self._figures(sums.tumour, numbers, counted) if is_readers else model,
            is_readers,
            float(dysplasia[counted].sum()),
            float(unsure[counted].sum()),
            float(reviewed[counted].sum()),
            float((tumour - confirmed)[counted].sum()),
            numbers,
            self._lattice,
        )

    def _keep(self, name: str, key: object, make: Any, *arguments: Any) -> Any:
        if name not in self._kept or self._kept[name][0] != key:
            self._kept[name] = key, make(*arguments)
        return self._kept[name][1]

    def _count_tiles(self, threshold: float) -> bool:
        """Bring the sums up to date, and tell whether there are any marks."""
        layout, corrections = self._layout, self._corrections
        tiles = list(self._predictions.grid.tiles(layout.tile_px))
        boxes = [tile.scale(layout.step) for tile in tiles]
        stamp_ids = corrections.stamp_ids(boxes) if corrections else [b""] * len(tiles)
        for tile, ids in zip(tiles, stamp_ids, strict=True):
            key = self._predictions.versions[tile], threshold, ids
            if self._counted.get(tile) != key and self._predictions.run.has_tile(tile):
                self._count(
                    tile, threshold, corrections.marks(tile, layout.step) if corrections and ids else None
                )
                self._counted[tile] = key
        return any(stamp_ids)

    def _count(self, tile: Box, threshold: float, marks: np.ndarray | None) -> None:
        maps = self._predictions.stored(tile)
        attention, model = maps.attention(threshold), maps.attention(self._layout.threshold)
        tissue = is_tissue(maps) | model
        planes = {"tissue": tissue, "model": model, "attention": attention, "tumour": attention}
        if attention.any():
            planes["probability"] = maps.probability * attention
        if marks is not None:
            known = with_marks(model_calls(maps, threshold), marks)
            reviewed = is_any(known, CLASSES)
            planes |= {
                "accepted": (known == Known.TUMOUR.value) & attention,
                "rejected": (known == Known.BENIGN.value) & attention,
                "marked": reviewed & attention,
                "tumour": is_any(known, TUMOUR) & tissue,
                "dysplasia": (known == Known.DYSPLASIA.value) & tissue,
                "unsure": (known == Known.UNSURE.value) & tissue,
                "reviewed": reviewed & tissue,
                "confirmed": (known == Known.TUMOUR.value) & tissue,
            }
        block = self._lattice.block_px
        for name, sums in self._sums._asdict().items():
            part = sums[tile.scale(1 / block).slices]
            if name in planes and planes[name].any():
                part[:] = block_sums(planes[name], block)
            elif part.any():
                part[:] = 0

    def _find_fragments(self) -> tuple[np.ndarray, list[Fragment], Figures]:
        sums = self._sums
        numbers, fragments = find_fragments(sums.tissue * self._pixel_mm2, sums.model > 0, self._lattice)
        return numbers, fragments, self._figures(sums.model, numbers, np.ones(len(fragments), bool))

    def _figures(self, tumour: np.ndarray, numbers: np.ndarray, counted: np.ndarray) -> Figures:
        tissue_px, tumour_px = self._by_part(numbers, self._sums.tissue, tumour)[:, counted]
        foci = self._lattice.groups((tumour > 0) & np.r_[False, counted][numbers], GAP_MM, numbers)
        lengths = self._lattice.lengths_mm(foci)
        areas = float(tumour_px.sum() * self._pixel_mm2), float(tissue_px.sum() * self._pixel_mm2)
        involved = int(np.count_nonzero(tumour_px))
        return Figures(len(tissue_px), involved, len(lengths), max(lengths, default=0.0), *areas)

    def _find_foci(self, fragment_numbers: np.ndarray) -> list[Focus]:
        """Ranked, and all still open."""
        sums, lattice = self._sums, self._lattice
        inside = sums.attention > 0
        numbers = lattice.groups(inside, GAP_MM, fragment_numbers)
        pixels, weights = self._by_part(numbers, sums.attention, sums.probability)
        owners = numbers[inside] - 1
        peaks, fragments = np.zeros(len(pixels)), np.zeros(len(pixels), int)
        np.maximum.at(peaks, owners, sums.probability[inside] / sums.attention[inside] / CERTAIN)
        fragments[owners] = fragment_numbers[inside]
        signet = np.bincount(owners, sums.attention[inside] * self._signet_fires(inside), len(pixels))
        points = lattice.densest(sums.probability, numbers)
        boxes, lengths = lattice.boxes(numbers), lattice.lengths_mm(numbers)
        return [
            Focus(
                box=boxes[at],
                point=points[at],
                area_mm2=float(pixels[at] * self._pixel_mm2),
                length_mm=lengths[at],
                probability=round(float(peaks[at]), 2),
                fragment=int(fragments[at]),
                signet=bool(signet[at] >= _SIGNET_SHARE * pixels[at]),
                status="open",
                number=at + 1,
                numbers=numbers,
                lattice=lattice,
            )
            for at in np.argsort(-weights, kind="stable").tolist()
        ]

    def _signet_fires(self, blocks: np.ndarray) -> np.ndarray:
        """For each of these blocks, whether a detector of signet ring cells fires in its patch.

        Those of carcinoma fire on signet ring cells too, so it need only come near them.
        """
        is_signet = np.array([name.startswith("signet") for name in self._layout.detectors], bool)
        rows, columns = np.argwhere(blocks).T * self._lattice.block_px // self._layout.cell_px
        if not is_signet.any() or not rows.size:
            return np.zeros(len(rows), bool)
        cells = self._predictions.cells()
        fires = (cells.logits > 0) & (cells.shares >= cells.shares.max(axis=0) / 2)
        return fires[is_signet].any(axis=0)[rows, columns]

    def _with_status(self, foci: list[Focus]) -> list[Focus]:
        if not foci:
            return []
        sums = self._sums
        counts = self._by_part(foci[0].numbers, sums.attention, sums.accepted, sums.rejected, sums.marked).T
        return [replace(focus, status=status_of(*counts[focus.number - 1])) for focus in foci]

    @staticmethod
    def _by_part(numbers: np.ndarray, *planes: np.ndarray) -> np.ndarray:
        """(planes, parts): each plane's sum over each numbered part."""
        # Parts lie in long runs, and a run is added up far more quickly than its blocks are counted.
        flat = numbers.ravel()
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        sums = (np.add.reduceat(plane.ravel(), starts, dtype=float) for plane in planes)
        return np.array([np.bincount(flat[starts], each)[1:] for each in sums])
