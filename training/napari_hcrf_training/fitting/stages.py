"""The stages of HCRF-AM's training, in their order."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from napari_hcrf.files import replacing
from napari_hcrf.models.description import Scale
from napari_hcrf.models.model import Model
from napari_hcrf.models.network import Network
from napari_hcrf.models.patch_network import PatchNetwork
from napari_hcrf.models.trunk import Trunk
from napari_hcrf.settings import Device, Settings
from napari_hcrf_training.adapting.memory import remember
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.item import Item, Split
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation.measures import segmentation_measures
from napari_hcrf_training.fitting import compute
from napari_hcrf_training.fitting.attention import classifier_patches, separate
from napari_hcrf_training.fitting.calibration import calibrated, choose_threshold
from napari_hcrf_training.fitting.dense import DenseTraining
from napari_hcrf_training.fitting.heads import fit_head, mask_patches
from napari_hcrf_training.fitting.pretrained import start_from_imagenet
from napari_hcrf_training.fitting.ranges import measure_ranges
from napari_hcrf_training.fitting.twin import NewClassifier, for_one_layer
from napari_hcrf_training.fitting.weights import patch_weights, potential_weights
from napari_hcrf_training.observe import Observation, Planes, confusion, four_potentials, observe, smoothed
from napari_hcrf_training.progress import Bars, tracked
from napari_hcrf_training.recipe import Recipe

_CURVE_POINTS = 50
_RANGE_CHIPS = 32


@dataclass
class Stages:
    model: Model
    recipe: Recipe
    items: Sequence[Item]
    work: Path
    bars: Bars
    losses: dict[str, list[float]] = field(default_factory=dict)
    memories: dict[str, torch.Tensor] = field(default_factory=dict)

    def train_convolutions(self) -> None:
        for scale, name, network in self._networks():
            if isinstance(network, PatchNetwork):
                continue
            if isinstance(network, Trunk) and self.recipe.schedules[scale.name].pretrained:
                start_from_imagenet(network)
            with closing(self._chips(scale, "hcrf", self._for_hcrf(scale))) as chips, self.bars(name) as show:
                training = DenseTraining(network, self.recipe, scale, chips)
                self.losses[name] = training.run(self._checkpoint(name), show)
                if compute.rank():
                    continue
                measure_ranges(network, [batch.pixels for batch in training.examples(4)])
                if isinstance(network, Trunk):
                    self.memories[scale.name] = remember(network, training.examples)

    def train_patch_networks(self) -> None:
        """Then search for their weights, where a scale has several."""
        for scale, name, network in self._networks():
            if isinstance(network, PatchNetwork) and network.roles == ("patch",):
                with closing(self._chips(scale, "hcrf", self._for_hcrf(scale))) as chips:
                    self._train_head(name, network, chips, mask_patches(chips, network.stride_px))
        scales = []
        for scale in self.model.description.scales:
            networks = [network for network in self.model.networks(scale.name) if "patch" in network.roles]
            masked = [item for item in self._usable(scale, "val") if item.mask]
            if len(networks) > 1 and masked:
                with closing(self._chips(scale, "val", masked)) as chips, self.bars("Grid search"):
                    unary, binary = patch_weights(networks, chips, self.recipe.model.patch_px * scale.zoom)
                scale = scale.model_copy(update={"unary_weights": unary, "binary_weights": binary})
            scales.append(scale)
        self._describe(scales=tuple(scales))

    def weigh_potentials(self) -> None:
        """And choose the attention's threshold. Without validation masks, the recipe's values stay."""
        masked = [
            item for item in self.items if item.split == "val" and item.mask and item.label == "abnormal"
        ]
        if not masked:
            return
        histograms = [
            each.histograms for each in self._observe(masked, "Weighing potentials", four_potentials)
        ]
        accuracies = segmentation_measures(confusion(np.array(histograms), 0.5))["accuracy"].mean(0)
        self._describe(potential_weights=potential_weights(accuracies))
        observations = self._observe(masked, "Choosing the threshold")
        self._describe(threshold=choose_threshold(observations, self.recipe.min_recall))

    def train_classifiers(self) -> None:
        """Those that stand alone. A trunk's classifier has learnt beside its attention."""
        for scale, name, network in self._networks():
            if isinstance(network, PatchNetwork) and network.roles == ("classifier",):
                _, items = separate(self._usable(scale, "train"))
                with closing(self._chips(scale, "classifier", items)) as chips:
                    hcrf = self._settings() if self.recipe.attention else None
                    self._train_head(
                        name, network, chips, classifier_patches(chips, network.stride_px, hcrf, self.bars)
                    )

    def retrain_trunks_classifiers(self) -> None:
        schedules = {name: for_one_layer(schedule) for name, schedule in self.recipe.schedules.items()}
        recipe = self.recipe.model_copy(update={"schedules": schedules})
        for scale, name, network in self._networks():
            if not isinstance(network, Trunk):
                continue
            with closing(self._chips(scale, "hcrf", self._for_hcrf(scale))) as chips, self.bars(name) as show:
                torch.manual_seed(recipe.seed)
                anew = NewClassifier(network)
                self.losses[name] = DenseTraining(anew, recipe, scale, chips).run(
                    self._checkpoint(name), show
                )
                anew.install()

    def calibrate(self) -> None:
        observations = self._observe([item for item in self.items if item.split == "val"], "Calibrating")
        self.model.description = calibrated(self.model.description, self.recipe, observations)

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
                yield (
                    scale,
                    f"{scale.name}, network {number + 1} ({getattr(spec, 'backbone', spec.kind)})",
                    network,
                )

    def _usable(self, scale: Scale, split: Split) -> list[Item]:
        limit = self.recipe.schedules[scale.name].max_mpp or scale.max_mpp
        return [item for item in self.items if item.split == split and item.coarsest_mpp <= limit]

    def _for_hcrf(self, scale: Scale) -> list[Item]:
        items = self._usable(scale, "train")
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

    def _chips(self, scale: Scale, purpose: str, items: Sequence[Item]) -> Chips:
        folder = self.work / "chips" / f"{list(self.recipe.schedules).index(scale.name)}-{purpose}"
        with compute.first_rank_first(), self.bars(f"Cutting images for {scale.name}"):
            return Chips(items, self.recipe.model.mpp / scale.zoom, self.recipe.schedules[scale.name], folder)

    def _train_head(
        self, name: str, network: PatchNetwork, chips: Chips, classes: tuple[np.ndarray, np.ndarray]
    ) -> None:
        checkpoint = self._checkpoint(name)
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

    def _checkpoint(self, name: str) -> Path:
        return self.work / f"{[each for _, each, _ in self._networks()].index(name)}.checkpoint"

    def _settings(self) -> Settings:
        """For the plugin to run the model as it stands."""
        self.model.save(self.work / "draft")
        device = cast(Device, next(self.model.parameters()).device.type)
        return Settings(str(self.work / "draft"), device=device, out=self.work / "results")

    def _observe(self, items: Sequence[Item], title: str, planes: Planes = smoothed) -> list[Observation]:
        settings = self._settings()
        return [observe(item, settings, planes) for item in tracked(items, self.bars, title)]

    def _describe(self, **changes: Any) -> None:
        self.model.description = self.model.description.model_copy(update=changes)
