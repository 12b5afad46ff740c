"""Train one fully convolutional network on crops."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from napari_hcrf.files import replacing
from napari_hcrf.models.description import Scale
from napari_hcrf.models.network import Network
from napari_hcrf.models.roles import SIGNET
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.fitting import compute
from napari_hcrf_training.fitting.augment import augment
from napari_hcrf_training.fitting.losses import loss
from napari_hcrf_training.fitting.mining import Mined, mine
from napari_hcrf_training.fitting.sampling import Batch, Sampler
from napari_hcrf_training.recipe import Recipe

CHECKPOINT_SECONDS = 60.0


class DenseTraining:
    """Each step's randomness comes from its number alone, so a resumed run equals an unbroken one."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        scale: Scale,
        chips: Chips,
        backbone: Sequence[torch.nn.Module] = (),
    ) -> None:
        self.network = network.to(memory_format=torch.channels_last)
        self.recipe, self.scale, self.chips = recipe, scale, chips
        self.schedule, self.seed = recipe.schedules[scale.name], recipe.seed
        self.device = next(network.parameters()).device
        groups: list[dict[str, Any]] = [
            {"params": [], "factor": each} for each in (1, self.schedule.backbone_rate)
        ]
        slower = {parameter for part in backbone for parameter in part.parameters()}
        for parameter in network.parameters():
            groups[parameter in slower]["params"].append(parameter)
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
        self.scaler = torch.GradScaler(
            self.device.type, enabled=compute.training_dtype(self.device) == torch.float16
        )
        self.mined = Mined.nothing(chips)
        self.losses: list[float] = []

    def run(self, checkpoint: Path, on_step: Callable[[int, int], None]) -> list[float]:
        """Train to the end, from the checkpoint if there is one, and give each step's loss."""
        if checkpoint.exists():
            self._restore(checkpoint)
        schedule, saved = self.schedule, time.monotonic()
        shared = (
            torch.nn.parallel.DistributedDataParallel(self.network) if compute.ranks() > 1 else self.network
        )
        rounds = np.linspace(0.1, 0.85, schedule.mining_rounds) * schedule.steps
        sampler = self._sampler()
        for step in range(len(self.losses), schedule.steps):
            if step in rounds.astype(int):
                random = np.random.default_rng([self.seed, step])
                self.mined = mine(self.network.eval(), self.chips, schedule, self.mined, random)
                sampler = self._sampler()
            self.losses.append(self._step(shared.train(), sampler, step))
            if step + 1 == schedule.steps or time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = time.monotonic()
            on_step(step + 1, schedule.steps)
        self.network.eval()
        return self.losses

    def examples(self, count: int) -> Iterator[Batch]:
        """Batches that training has not drawn; every other one keeps its own stain."""
        sampler = self._sampler()
        for extra in range(count):
            yield self._batch(sampler, self.schedule.steps + extra, restain=extra % 2 == 0)

    def _sampler(self) -> Sampler:
        return Sampler(self.chips, self.schedule, self.mined, SIGNET[0] in self.network.roles)

    def _batch(self, sampler: Sampler, step: int, restain: bool = True) -> Batch:
        schedule = self.schedule
        widening = 2 if 0 < schedule.steps - step <= schedule.wide_share * schedule.steps else 1
        random = np.random.default_rng([self.seed, step, compute.rank() + 1])
        torch.manual_seed(random.integers(2**62))
        batch = sampler.draw(
            max(2, schedule.batch // widening**2 // compute.ranks()), schedule.crop_px * widening, random
        )
        batch = Batch(batch.pixels.to(self.device).float(), batch.labels.to(self.device))
        return augment(batch, schedule.augmentation) if restain else batch

    def _step(self, network: torch.nn.Module, sampler: Sampler, step: int) -> float:
        schedule = self.schedule
        pixels, labels = self._batch(sampler, step)
        with compute.autocast(self.device):
            outputs = network(pixels)
        shape = (pixels.shape[-1] // self.scale.zoom,) * 2
        logits = dict(zip(self.network.roles, self.network.on_grid(outputs, shape).split(1, 1), strict=True))
        labels = functional.interpolate(labels, shape, mode="nearest-exact")
        value = loss(logits, labels, self.recipe, schedule)

        progress = (step + 0.5) / schedule.steps
        rate = schedule.learning_rate * min(progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["factor"]
        self.optimiser.zero_grad()
        self.scaler.scale(value).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return value.item()

    def _save(self, path: Path) -> None:
        if compute.rank():
            return
        state = {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "losses": self.losses,
            "interest": torch.from_numpy(self.mined.interest),
            "alarms": torch.from_numpy(self.mined.alarms),
            "model_labels": {number: torch.tensor(each) for number, each in self.mined.model_labels.items()},
        }
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def _restore(self, path: Path) -> None:
        state = torch.load(path, "cpu", weights_only=True)
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.losses = state["losses"]
        labels = {number: each.numpy() for number, each in state["model_labels"].items()}
        self.mined = Mined(state["interest"].numpy(), state["alarms"].numpy(), labels)
