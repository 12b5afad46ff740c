"""The stages of HCRF-AM's training, in their order."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from napari_hcrf.files import replacing
from napari_hcrf.models.description import Description, Scale
from napari_hcrf.models.kinds.patch.network import PatchNetwork
from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf.models.model import Model
from napari_hcrf.models.network import Network
from napari_hcrf.models.roles import SIGNET
from napari_hcrf.settings import Device, Settings
from napari_hcrf_training.adapting.memory import remember
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.item import Item, Split
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation.evaluate import measures
from napari_hcrf_training.evaluation.measures import segmentation_measures
from napari_hcrf_training.fitting import compute
from napari_hcrf_training.fitting.attention import classifier_patches, separate
from napari_hcrf_training.fitting.blend import blended, standing_alone
from napari_hcrf_training.fitting.calibration import choose_threshold, with_limits, with_lines
from napari_hcrf_training.fitting.dense import DenseTraining
from napari_hcrf_training.fitting.folds import folds_of
from napari_hcrf_training.fitting.heads import fit_head, mask_patches
from napari_hcrf_training.fitting.pretrained import start_from_imagenet, start_from_mean
from napari_hcrf_training.fitting.ranges import measure_ranges
from napari_hcrf_training.fitting.twin import NewClassifier, for_one_layer
from napari_hcrf_training.fitting.weights import patch_weights, potential_weights
from napari_hcrf_training.observe import (
    Observation,
    Planes,
    concluded_again,
    confusion,
    four_potentials,
    observe,
    smoothed,
)
from napari_hcrf_training.progress import Bars, tracked
from napari_hcrf_training.recipe import Recipe

_CURVE_POINTS = 50
_RANGE_CHIPS = 32
_LEAST_AREA_MM2 = 0.2


@dataclass
class Stages:
    model: Model
    recipe: Recipe
    items: Sequence[Item]
    work: Path
    bars: Bars
    title: str = ""
    """What sets a fold's networks and files apart from the model's own."""
    losses: dict[str, list[float]] = field(default_factory=dict)
    memories: dict[str, torch.Tensor] = field(default_factory=dict)
    held_out: dict[str, Any] = field(default_factory=dict)
    """The measures of the images that the limits were chosen on."""

    @cached_property
    def folds(self) -> list["Stages"]:
        """The stages of each fold's model, if the recipe cross-validates."""
        if self.recipe.folds == 1:
            return []
        schedules = {name: each.for_a_fold() for name, each in self.recipe.schedules.items()}
        recipe = self.recipe.model_copy(update={"schedules": schedules, "folds": 1})
        return [
            Stages(copy.deepcopy(self.model), recipe, items, self.work, self.bars, f"fold {number}, ")
            for number, items in enumerate(folds_of(self.items, self.recipe.folds, self.recipe.seed), 1)
        ]

    def train_convolutions(self) -> None:
        for scale in self.model.description.scales:
            for fold in self.folds:
                fold.train_scale(scale)
            self.train_scale(scale)

    def train_scale(self, scale: Scale) -> None:
        """Train a scale's trunk or U-Net. After folds, it starts from the mean of their weights."""
        schedule = self.recipe.schedules[scale.name]
        for number, (own, name, network) in enumerate(self._networks()):
            if own.name != scale.name or isinstance(network, PatchNetwork):
                continue
            if self.folds:
                start_from_mean(network, [fold.model.every_network()[number] for fold in self.folds])
            elif isinstance(network, Trunk) and schedule.pretrained:
                start_from_imagenet(network)
            if isinstance(network, Trunk):
                for part in [network.stem, *network.stages][: schedule.frozen_parts]:
                    part.requires_grad_(False)
            chips = self.chips(scale, self.for_hcrf(scale))
            with self.bars(name) as show:
                training = DenseTraining(network, self.recipe, scale, chips)
                self.losses[name] = training.run(self.checkpoint(name), show)
                if compute.rank():
                    continue
                measure_ranges(network, [batch.pixels for batch in training.examples(4)])
                if isinstance(network, Trunk) and not self.title:
                    self.memories[scale.name] = remember(network, training.examples)

    def train_patch_networks(self) -> None:
        """Then search for their weights, where a scale has several."""
        for scale, name, network in self._networks():
            if isinstance(network, PatchNetwork) and network.roles == ("patch",):
                chips = self.chips(scale, self.for_hcrf(scale))
                self._train_head(name, network, chips, mask_patches(chips, network.stride_px))
        scales = []
        for scale in self.model.description.scales:
            networks = [network for network in self.model.networks(scale.name) if "patch" in network.roles]
            masked = [item for item in self.usable(scale, "val") if item.mask]
            if len(networks) > 1 and masked:
                chips = self.chips(scale, masked)
                with self.bars("Grid search"):
                    unary, binary = patch_weights(networks, chips, self.recipe.model.patch_px * scale.zoom)
                scale = scale.model_copy(update={"unary_weights": unary, "binary_weights": binary})
            scales.append(scale)
        self._describe(scales=tuple(scales))

    def weigh_scales(self) -> None:
        """Weigh the scales, and calibrate each alone, as `calibrate` sees fine images only in the blend."""
        description = self.model.description
        if any(scale.weight is not None or SIGNET[0] in scale.roles for scale in description.scales):
            alone = standing_alone(description)
            observations = self._held_out(_sizeable(self._judged()), "Weighing scales", alone)
            lines = [scale.calibration for scale in with_lines(alone, self.recipe, observations).scales]
            scales = zip(blended(description, observations).scales, lines, strict=True)
            self._describe(
                scales=tuple(scale.model_copy(update={"calibration": line}) for scale, line in scales)
            )

    def weigh_potentials(self) -> None:
        """Weigh the potentials and choose the threshold, on fields where there are any with masks."""
        masked = [item for item in _sizeable(self._judged()) if item.mask and item.label == "abnormal"]
        masked = [item for item in masked if not item.is_slide and item.kind != "signet"] or masked
        if not masked:
            return
        observations = self._held_out(masked, "Weighing potentials", planes=four_potentials)
        counts = confusion(np.array([each.histograms for each in observations]), 0.5)
        self._describe(potential_weights=potential_weights(segmentation_measures(counts)["accuracy"].mean(0)))
        self._describe(
            threshold=choose_threshold(self._held_out(masked, "Choosing the threshold"), self.recipe)
        )

    def train_classifiers(self) -> None:
        """Those that stand alone. A trunk's classifier has learnt beside its attention."""
        for scale, name, network in self._networks():
            if isinstance(network, PatchNetwork) and network.roles == ("classifier",):
                _, items = separate(self.usable(scale, "train"))
                chips, hcrf = self.chips(scale, items), self.settings() if self.recipe.attention else None
                self._train_head(
                    name, network, chips, classifier_patches(chips, network.stride_px, hcrf, self.bars)
                )

    def retrain_trunks_classifiers(self) -> None:
        schedules = {name: for_one_layer(schedule) for name, schedule in self.recipe.schedules.items()}
        recipe = self.recipe.model_copy(update={"schedules": schedules})
        for scale, name, network in self._networks():
            if not isinstance(network, Trunk):
                continue
            chips = self.chips(scale, self.for_hcrf(scale))
            with self.bars(name) as show:
                torch.manual_seed(recipe.seed)
                anew = NewClassifier(network)
                self.losses[name] = DenseTraining(anew, recipe, scale, chips).run(self.checkpoint(name), show)
                anew.install()

    def calibrate(self) -> None:
        observations = self._held_out(_sizeable(self._judged()), "Calibrating")
        description = with_lines(self.model.description, self.recipe, observations)
        self.model.description = description = with_limits(description, self.recipe, observations)
        self.held_out = measures([concluded_again(each, description) for each in observations])

    def loss_curves(self) -> dict[str, list[float]]:
        return {
            name: [
                round(float(part.mean()), 4)
                for part in np.array_split(losses, min(_CURVE_POINTS, len(losses)))
            ]
            for name, losses in self.losses.items()
        }

    def _networks(self) -> Iterator[tuple[Scale, str, Network]]:
        for scale in self.model.description.scales:
            for number, (spec, network) in enumerate(
                zip(scale.networks, self.model.networks(scale.name), strict=True)
            ):
                kind = getattr(spec, "backbone", spec.kind)
                yield (
                    scale,
                    f"{self.title}{scale.name}, network {number + 1} ({kind})",
                    network,
                )

    def usable(self, scale: Scale, split: Split) -> list[Item]:
        limit = self.recipe.schedules[scale.name].max_mpp or scale.max_mpp
        items = [item for item in self.items if item.coarsest_mpp <= limit]
        return items if self.folds else [item for item in items if item.split == split]

    def for_hcrf(self, scale: Scale) -> list[Item]:
        items = self.usable(scale, "train")
        if any(spec.roles == ("classifier",) for spec in scale.networks):
            items, _ = separate(items)
        schedule = self.recipe.schedules[scale.name]
        items = [item for item in items if schedule.uses(item)]
        if not any(item.label == "abnormal" for item in items):
            raise DataError(
                f"No abnormal training image suits the {scale.name} scale: it needs "
                f"{scale.max_mpp:g} µm/px or finer, and learns from {', '.join(schedule.shares)} images."
            )
        return items

    def chips(self, scale: Scale, items: Sequence[Item]) -> Chips:
        folder = self.work / "chips" / str(list(self.recipe.schedules).index(scale.name))
        with compute.first_rank_first(), self.bars(f"Cutting images for {scale.name}"):
            return Chips(
                items,
                self.recipe.model.mpp / scale.zoom,
                self.recipe.schedules[scale.name],
                folder,
                scale.source_mpp,
            )

    def _train_head(
        self, name: str, network: PatchNetwork, chips: Chips, classes: tuple[np.ndarray, np.ndarray]
    ) -> None:
        checkpoint = self.checkpoint(name)
        if not checkpoint.exists():
            with self.bars(name) as show:
                losses = fit_head(network, chips, classes, self.recipe.heads, self.recipe.seed, show)
            with replacing(checkpoint) as scratch, scratch.open("wb") as file:
                torch.save((network.head.state_dict(), losses), file)
        weights, self.losses[name] = torch.load(checkpoint, "cpu", weights_only=True)
        network.head.load_state_dict(weights)
        device = next(network.parameters()).device
        spread = np.linspace(0, len(chips) - 1, min(len(chips), _RANGE_CHIPS)).astype(int)
        pixels = (torch.tensor(chips[number][..., :3], device=device) for number in spread)
        measure_ranges(network.eval(), [each.permute(2, 0, 1)[None].float() for each in pixels])

    def checkpoint(self, name: str) -> Path:
        return self.work / f"{self.title}{[each for _, each, _ in self._networks()].index(name)}.checkpoint"

    def settings(self, description: Description | None = None) -> Settings:
        """For the plugin to run the model as it stands, or its networks under another description."""
        draft, folder = copy.copy(self.model), self.work / f"{self.title}draft"
        draft.description = description or draft.description
        draft.save(folder)
        device = cast(Device, next(self.model.parameters()).device.type)
        return Settings(str(folder), device=device, out=self.work / "results")

    def _judged(self) -> list[Item]:
        """The images that some model, a fold's or else this one, has not learnt from."""
        items = (item for stages in self.folds or [self] for item in stages.items)
        return [item for item in items if item.split == "val" and item.label in ("abnormal", "normal")]

    def _held_out(
        self,
        items: Sequence[Item],
        title: str,
        description: Description | None = None,
        planes: Planes = smoothed,
    ) -> list[Observation]:
        """What each of these shows to the model that has not learnt from it."""
        observations, wanted = [], set(items)
        for stages in self.folds or [self]:
            settings = stages.settings(description or self.model.description)
            own = [item for item in stages.items if item in wanted]
            observations += [
                observe(item, settings, planes) for item in tracked(own, self.bars, stages.title + title)
            ]
        return observations

    def _describe(self, **changes: Any) -> None:
        self.model.description = self.model.description.model_copy(update=changes)


def _sizeable(items: list[Item]) -> list[Item]:
    """Leave out scraps, which say little about fields, unless a class has nothing else."""
    sizeable = [item for item in items if item.area_mm2 >= _LEAST_AREA_MM2]
    return sizeable if {"abnormal", "normal"} <= {item.label for item in sizeable} else items
