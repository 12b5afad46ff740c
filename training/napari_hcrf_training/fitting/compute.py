"""Precision, and the ranks that `torchrun` starts."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module

import torch
from torch import distributed

from napari_hcrf.models.devices import choose_device, fast_dtype
from napari_hcrf.settings import Device


def training_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if device.type == "mps" else fast_dtype(device)


def autocast(device: torch.device) -> torch.autocast:
    dtype = training_dtype(device)
    is_reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_reduced else torch.bfloat16, enabled=is_reduced)


@contextmanager
def joined(asked: Device) -> Iterator[torch.device]:
    """This process's device, inside the process group if `torchrun` started it."""
    device = choose_device(asked)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # Optimisers import this, and it keeps for good whatever group exists by then. The group's threads would
    # outlive `destroy_process_group`, and one that asks for the GIL as Python exits aborts the process.
    import_module("torch.distributed.nn")
    # Cutting chips keeps the other ranks waiting for as long as the slides take to read.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
    try:
        yield device
    finally:
        gc.collect()  # DistributedDataParallel holds the group too, in a cycle.
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def ranks() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def first_rank_first() -> Iterator[None]:
    """The other ranks enter once the first has left, and so find its files."""
    if rank():
        distributed.barrier()
    yield
    if not rank() and ranks() > 1:
        distributed.barrier()
