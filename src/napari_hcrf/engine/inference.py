"""Run one scale's networks over the tissue of an area."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_hcrf.engine.plan import Plan, cover
from napari_hcrf.errors import DeviceError
from napari_hcrf.geometry import Box, block_sums
from napari_hcrf.hcrf.cells import LOOKS
from napari_hcrf.models.description import Scale
from napari_hcrf.models.network import Network
from napari_hcrf.models.runner import Runner
from napari_hcrf.slides import quality
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide


class Seen(NamedTuple):
    """Over the area; only the values on tissue mean anything."""

    logits: Tensor
    """A plane for each of the scale's roles."""
    unreadable: np.ndarray
    looks: np.ndarray


class ScaleInference:
    def __init__(self, slide: Slide, plan: Plan, runner: Runner, scale: Scale) -> None:
        self.slide, self.plan, self.runner, self.scale = slide, plan, runner, scale
        self.networks = runner.model.networks(scale.name)
        self.judges_quality = scale.name == plan.layout.scales[-1]
        self.cell = plan.layout.cell_px

    def __call__(self, tile: Box, area: Box, needed: Box) -> Seen:
        """`tile` and `area` are whole cells. `needed` lies between them, and bounds what is computed."""
        seen = Seen(
            torch.zeros(len(self.scale.roles), *area.shape, device=self.runner.device),
            np.zeros(area.shape, bool),
            np.zeros((LOOKS, *area.scale(1 / self.cell).shape), np.float32),
        )
        pending = self._windows(area, needed)
        largest = max(min(network.most_px for network in self.networks) / self.scale.zoom**2, self.cell**2)
        while pending:
            window = pending.pop()
            if window.area > largest:
                pending += self._halves(window)
                continue
            try:
                self._fill(seen, window.clip(needed), tile, area)
            except torch.OutOfMemoryError as error:
                if window.area <= self.cell**2:
                    raise DeviceError("The GPU has too little free memory. Give --device cpu.") from error
                pending += self._halves(window)
        return seen

    def _windows(self, area: Box, needed: Box) -> list[Box]:
        """Whole cells that hold the needed tissue, cut only where no network would see a square twice."""
        zoom = self.scale.zoom
        unit = math.lcm(self.cell, *(network.unit(zoom) for network in self.networks if network.blocky))
        lattice = needed.align(unit)
        tissue = np.zeros(lattice.shape, bool)
        tissue[needed.within(lattice).slices] = self.plan.tissue(needed)
        halo = max(network.reach_px for network in self.networks) / zoom
        boxes = cover(block_sums(tissue, unit) > 0, halo / unit)
        return [box.scale(unit).shift(lattice.top, lattice.left).clip(area) for box in boxes]

    def _halves(self, window: Box) -> list[Box]:
        rows, columns = window.scale(1 / self.cell).shape
        if rows >= columns:
            middle = window.top + rows // 2 * self.cell
            return [window._replace(bottom=middle), window._replace(top=middle)]
        middle = window.left + columns // 2 * self.cell
        return [window._replace(right=middle), window._replace(left=middle)]

    def _fill(self, seen: Seen, window: Box, tile: Box, area: Box) -> None:
        if not window.area:
            return
        zoom, own = self.scale.zoom, window.clip(tile)
        tissue = Box.around(self.plan.tissue(window)).shift(window.top, window.left)
        tissue = tissue.align(self.runner.description.patch_px).clip(window)
        # Only the tile's own cells vote, so a classifier need not see its surroundings.
        wanted = [tissue.clip(tile) if each.roles == ("classifier",) else tissue for each in self.networks]
        inputs = [self._input_box(network, box) for network, box in zip(self.networks, wanted, strict=True)]
        read = Box.union([window, *inputs])
        pixels, lost = read_what_remains(
            self.slide,
            read.scale(zoom),
            self.slide.step_at(self.plan.layout.mpp / zoom),
            2 * self.cell * zoom,
        )
        seen.unreadable[window.within(area).slices] = lost[::zoom, ::zoom][window.within(read).slices]
        uploaded = self.runner.upload(pixels)
        plane = 0
        for network, box, given in zip(self.networks, wanted, inputs, strict=True):
            planes, plane = slice(plane, plane + len(network.roles)), plane + len(network.roles)
            if box.area:
                seen.logits[planes, *box.within(area).slices] = self.runner.infer(
                    network, uploaded[..., *given.within(read).scale(zoom).slices], zoom, box.within(given)
                )
        if self.judges_quality and own.area:
            seen.looks[:, *own.within(area).scale(1 / self.cell).slices] = quality.measure(
                pixels[own.within(read).scale(zoom).slices],
                self.cell * zoom,
                self.plan.layout.mpp / zoom,
                self.plan.survey.glass,
            )

    def _input_box(self, network: Network, box: Box) -> Box:
        if not box.area:
            return box
        zoom = self.scale.zoom
        unit = network.unit(zoom)
        return box.grow(math.ceil(network.reach_px / zoom)).align(unit).clip(self.plan.bounds.align(unit))
