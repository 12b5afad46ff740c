"""Where to compute, and in what precision."""

from collections.abc import Callable

import torch

from napari_hcrf.errors import DeviceError
from napari_hcrf.settings import Device


def choose_device(asked: Device) -> torch.device:
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if asked == "auto":
        return torch.device(next(name for name, is_present in present.items() if is_present()))
    if not present[asked]():
        raise DeviceError(f"There is no {asked} device that PyTorch can use here. Give --device cpu.")
    return torch.device(asked)


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest float that the hardware computes itself. Emulated bfloat16 is slower than float32."""
    if device.type != "cpu":
        return torch.float16
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
