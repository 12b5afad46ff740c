"""Run one scale's networks over the tissue of an area."""

import math
from dataclasses import replace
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
from napari_hcrf.slides.salvage import read_what_remains
from napari_hcrf.slides.slide import Slide
from napari_hcrf.slides.tissue import looks


class Seen(NamedTuple):
    """Over the area; only the values on tissue mean anything."""

    logits: Tensor
    """A plane for each of the scale's roles."""
    unreadable: np.ndarray
    looks: np.ndarray


class ScaleInference:
    def __init__(self, slide: Slide, plan: Plan, runner: Runner, scale: Scale) -> None:
        self.slide = replace(slide, source_mpp=scale.source_mpp)
        self.plan, self.runner, self.scale = plan, runner, scale
        self.networks = runner.model.networks(scale.name)
        self.judges_quality = scale.name == plan.layout.scales[-1]
        self.cell = plan.layout.cell_px
        self.unit = math.lcm(self.cell, *(each.unit(scale.zoom) for each in self.networks if each.blocky))
        """Windows are cut only at multiples of this, so that no network sees a square twice."""

    def __call__(self, tile: Box, area: Box, needed: Box) -> Seen:
        """`tile` and `area` are whole cells. `needed` lies between them, and bounds what is computed."""
        seen = self.blank(area)
        windows = [window.clip(area) for window in self.windows(*self.wanted_squares(needed))]
        self.fill(seen, windows, tile, area, needed)
        return seen

    def blank(self, area: Box) -> Seen:
        return Seen(
            torch.zeros(len(self.scale.roles), *area.shape, device=self.runner.device),
            np.zeros(area.shape, bool),
            np.zeros((LOOKS, *area.scale(1 / self.cell).shape), np.float32),
        )

    def wanted_squares(self, needed: Box) -> tuple[Box, np.ndarray]:
        """The box of whole units round `needed`, and which of those hold needed tissue."""
        lattice = needed.align(self.unit)
        tissue = np.zeros(lattice.shape, bool)
        tissue[needed.within(lattice).slices] = self.plan.tissue(needed)
        return lattice, block_sums(tissue, self.unit) > 0

    def windows(self, lattice: Box, wanted: np.ndarray) -> list[Box]:
        """Boxes that hold the wanted units, with as little else as is worth a cut."""
        halo = max(network.reach_px for network in self.networks) / self.scale.zoom
        return [
            box.scale(self.unit).shift(lattice.top, lattice.left) for box in cover(wanted, halo / self.unit)
        ]

    def fill(self, seen: Seen, pending: list[Box], tile: Box, area: Box, needed: Box) -> None:
        """Run the windows into `seen`, in halves where they are too large for the networks or the device."""
        largest = max(min(network.most_px for network in self.networks) / self.scale.zoom**2, self.cell**2)
        while pending:
            window = pending.pop()
            if window.area > largest:
                pending += self._halves(window)
                continue
            try:
                self._run(seen, window.clip(needed), tile, area)
            except torch.OutOfMemoryError as error:
                if window.area <= self.cell**2:
                    raise DeviceError("The GPU has too little free memory. Give --device cpu.") from error
                pending += self._halves(window)

    def _halves(self, window: Box) -> list[Box]:
        rows, columns = window.scale(1 / self.cell).shape
        if rows >= columns:
            middle = window.top + rows // 2 * self.cell
            return [window._replace(bottom=middle), window._replace(top=middle)]
        middle = window.left + columns // 2 * self.cell
        return [window._replace(right=middle), window._replace(left=middle)]

    def _run(self, seen: Seen, window: Box, tile: Box, area: Box) -> None:
        if not window.area:
            return
        zoom, own = self.scale.zoom, window.clip(tile)
        tissue = Box.around(self.plan.tissue(window)).shift(window.top, window.left)
        tissue = tissue.align(self.runner.description.patch_px).clip(window)
        # Only the tile's own cells vote, so a classifier need not see its surroundings.
        wanted = [tissue.clip(tile) if each.roles == ("classifier",) else tissue for each in self.networks]
        inputs = [
            input_box(network, zoom, box, self.plan.bounds)
            for network, box in zip(self.networks, wanted, strict=True)
        ]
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
            seen.looks[:, *own.within(area).scale(1 / self.cell).slices] = looks.measure(
                pixels[own.within(read).scale(zoom).slices],
                self.cell * zoom,
                self.plan.layout.mpp / zoom,
                self.slide.level_mpp(self.plan.layout.mpp / zoom),
                self.plan.survey.glass,
            )


def input_box(network: Network, zoom: int, box: Box, bounds: Box) -> Box:
    """What a network must be given for its output to be right over `box`. All are in grid pixels."""
    if not box.area:
        return box
    unit = network.unit(zoom)
    return box.grow(math.ceil(network.reach_px / zoom)).align(unit).clip(bounds.align(unit))
