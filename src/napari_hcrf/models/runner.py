"""A model made ready for inference on one device."""

import copy
import logging
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_hcrf.errors import DeviceError, ModelError
from napari_hcrf.models import devices, int8
from napari_hcrf.models.catalogue import model_folder, model_hash
from napari_hcrf.models.model import Model
from napari_hcrf.models.network import Network, fold_batch_norm
from napari_hcrf.settings import Device, Precision, Settings

_TOLERANCE = 0.15
"""Of a test tile's log odds. Rounding stays well under it, and a faulty kernel goes far over."""


class Runner:
    def __init__(self, model: Model, digest: str, device: torch.device, dtype: torch.dtype) -> None:
        """Takes `model` over, and changes it."""
        fold_batch_norm(model.eval())
        self.quantised = set()
        if dtype == torch.int8:
            self.quantised = {network for network in model.modules() if int8.convert(network)}
            dtype = torch.float32
        self.model = model.to(device, dtype).to(memory_format=torch.channels_last).requires_grad_(False)
        self.description, self.hash, self.device, self.dtype = model.description, digest, device, dtype

    @property
    def precision(self) -> str:
        return "int8" if self.quantised else str(self.dtype).removeprefix("torch.")

    def upload(self, pixels: np.ndarray) -> Tensor:
        """uint8 (1, 3, rows, columns) on the device, channels last."""
        tensor = torch.from_numpy(pixels)
        if self.device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")[None].permute(0, 3, 1, 2)

    def infer(self, network: Network, pixels: Tensor, zoom: int) -> Tensor:
        """float32 log odds of (roles, rows, columns) on the grid."""
        dtype = torch.uint8 if network in self.quantised else self.dtype
        logits = network(pixels.to(dtype).contiguous(memory_format=torch.channels_last))
        if not logits.isfinite().all():
            raise ModelError(f"The model {self.description.name} gave no number on this image.")
        return network.on_grid(logits, tuple(size // zoom for size in pixels.shape[-2:]))[0]

    @torch.inference_mode()
    def probe(self) -> Tensor:
        """Every network's log odds on one fixed tile."""
        side = 2 * self.description.cell_px
        found = []
        for scale in self.description.scales:
            tile = np.random.default_rng(0).integers(
                (120, 60, 130), (250, 220, 250), (side, side, 3), np.uint8
            )
            pixels = self.upload(tile.repeat(scale.zoom, 0).repeat(scale.zoom, 1))
            found += [self.infer(network, pixels, scale.zoom) for network in self.model.networks(scale.name)]
        return torch.cat(found).cpu()


def runner_for(settings: Settings) -> Runner:
    """Loaded once for each process, and again when the folder changes."""
    folder = model_folder(settings.model)
    return _load(folder.resolve(), model_hash(folder), settings.device, settings.precision)


@lru_cache(maxsize=2)
def _load(folder: Path, digest: str, asked: Device, precision: Precision) -> Runner:
    model, device = Model.load(folder), devices.choose_device(asked)
    dtypes = [devices.fast_dtype(device), torch.float32] if precision == "auto" else [torch.float32]
    if device.type == "cpu":
        if precision == "float32" or not int8.is_prepared(model):
            return Runner(model, digest, device, dtypes[0])
        dtypes.insert(0, torch.int8)
    expected = Runner(copy.deepcopy(model), digest, torch.device("cpu"), torch.float32).probe()
    for attempt in dict.fromkeys(dtypes):
        try:
            runner = Runner(copy.deepcopy(model), digest, device, attempt)
            if (runner.probe() - expected).norm() <= _TOLERANCE * expected.abs().clamp_min(1).norm():
                return runner
            fault = "its results differ from the CPU's"
        except (AttributeError, RuntimeError, ModelError) as error:
            fault = str(error).partition("\n")[0]
    if asked != "auto":
        raise DeviceError(f"The {asked} device cannot be trusted: {fault}. Give --device cpu.")
    logging.getLogger(__name__).warning(
        "Using the CPU, as the %s device cannot be trusted: %s.", device, fault
    )
    return _load(folder, digest, "cpu", precision)
