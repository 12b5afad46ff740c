"""The predictions of one model on one slide, filled in tile by tile."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from filelock import FileLock
from zarr.codecs import ZstdCodec

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.store import records
from napari_hcrf.store.records import Layout, Provenance, Request, RunRecord
from napari_hcrf.store.region import Region

CERTAIN = 1000
"""Probabilities are stored in thousandths, rounded down."""

GLASS, TISSUE, UNREADABLE = 0, 1, 2
POTENTIALS = ("pixel unary", "pixel binary", "patch unary", "patch binary")


class Maps(NamedTuple):
    """uint16 planes over a box of the grid. All are 0 where nothing was analysed."""

    probability: np.ndarray
    """The fused HCRF probability, in thousandths."""
    smoothed: np.ndarray
    """The same after the MRF and morphology; the attention at any threshold is a cut through it."""
    content: np.ndarray
    """GLASS, TISSUE or UNREADABLE."""

    def attention(self, threshold: float) -> np.ndarray:
        return self.smoothed >= max(round(threshold * CERTAIN), 1)


class Run:
    """Boxes are in pixels of the grid that `layout` describes, and must lie inside it.

    A tile's values do not depend on what was asked, so requests for regions and for the whole image
    share their tiles. Reading shows only what some request has covered.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reload()

    @classmethod
    def create(cls, path: Path, provenance: Provenance, layout: Layout) -> "Run":
        tile, cells = layout.tile_px, layout.tile_px // layout.cell_px
        arrays = {
            "maps": (len(Maps._fields), layout.shape, tile, "uint16", 0),
            "potentials": (len(POTENTIALS), layout.shape, tile, "uint8", 0),
            "cells": (Cells.planes(len(layout.detectors)), _cell_shape(layout), cells, "float32", np.nan),
        }
        with records.writing(path):
            group = zarr.create_group(path, overwrite=True)
            for name, (planes, shape, chunk, dtype, fill) in arrays.items():
                group.create_array(
                    name,
                    shape=(planes, *shape),
                    chunks=(planes, chunk, chunk),
                    dtype=dtype,
                    fill_value=fill,
                    compressors=ZstdCodec(level=1, checksum=True),
                )
        records.save(RunRecord(provenance=provenance, layout=layout), path / "run.json")
        return cls(path)

    def reload(self) -> None:
        """Take in requests and summaries that another process has written."""
        self.record = records.load(RunRecord, self.path / "run.json")

    @property
    def layout(self) -> Layout:
        return self.record.layout

    @property
    def provenance(self) -> Provenance:
        return self.record.provenance

    def summary(self, region: Region | None = None) -> Summary | None:
        """The conclusion for a region or the whole image; None unless that request ran to its end."""
        return next((request.summary for request in self.record.requests if request.region == region), None)

    @property
    def is_other_stain(self) -> bool:
        """Whether the whole image was found not to be H&E, and so has no tumour area."""
        summary = self.summary()
        return summary is not None and summary.reason == "not-h-and-e" and summary.tumour_area_mm2 is None

    def note_request(self, region: Region | None, summary: Summary | None) -> None:
        with records.writing(self.path), FileLock(self.path / "run.lock"):
            self.reload()
            others = [request for request in self.record.requests if request.region != region]
            requests = (*others, Request(region=region, summary=summary))
            self.record = self.record.model_copy(update={"requests": requests})
            records.save(self.record, self.path / "run.json")

    def maps(self, box: Box) -> Maps:
        """Of another stain they show the tissue alone, as what a model makes of one means nothing."""
        planes = self._covered("maps", box)
        if self.is_other_stain:
            planes[:2] = 0
        return Maps(*planes)

    def potentials(self, box: Box) -> np.ndarray:
        """uint8 planes in the order of POTENTIALS, in hundredths."""
        return self._covered("potentials", box)

    def cells(self) -> Cells:
        """What was measured on each CPEL patch of the slide; NaN in tiles that have not run."""
        return Cells.unstack(
            self._read("cells", Box.of(_cell_shape(self.layout))), len(self.layout.detectors)
        )

    def unfinished(self, tiles: list[Box]) -> list[Box]:
        """Those of the tiles that have not run, or ran into data that could not be read."""
        begun = np.isfinite(self.cells().looks[0])
        return [
            tile
            for tile in tiles
            if not begun[tile.scale(1 / self.layout.cell_px).slices].all()
            or (self._read("maps", tile)[-1] == UNREADABLE).any()
        ]

    def write_tile(self, box: Box, maps: Maps, potentials: np.ndarray, cells: Cells) -> None:
        """Store one whole tile. Its cells go last and mark it as finished."""
        with records.writing(self.path):
            self._arrays["maps"][:, *box.slices] = np.stack(maps)
            self._arrays["potentials"][:, *box.slices] = potentials
            self._arrays["cells"][:, *box.scale(1 / self.layout.cell_px).slices] = cells.stack()

    def _covered(self, name: str, box: Box) -> np.ndarray:
        planes = self._read(name, box)
        regions = [request.region for request in self.record.requests]
        if None in regions:
            return planes
        polygons = tuple(polygon for region in regions if region for polygon in region.polygons)
        return planes * Region(polygons=polygons).mask(box, self.layout.step)

    def _read(self, name: str, box: Box) -> np.ndarray:
        with self._reading():
            return np.asarray(self._arrays[name][:, *box.slices])

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        with self._reading():
            return {
                name: zarr.open_array(self.path / name, mode="r+") for name in ("maps", "potentials", "cells")
            }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise ResultError(
                f"The predictions in {self.path} are damaged. Delete that folder and classify again; "
                "corrections are kept elsewhere."
            ) from error


def _cell_shape(layout: Layout) -> tuple[int, int]:
    return Box.of(layout.shape).scale(1 / layout.cell_px).shape
