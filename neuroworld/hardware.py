"""Choose the device and the precision."""

import torch

from neuroworld.errors import InputError
from neuroworld.settings import Compute


def choose_device(compute: Compute) -> torch.device:
    """The GPU when there is one, unless the config names a device."""
    if compute.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if compute.device == "cuda":
        raise InputError("compute.device is 'cuda', but torch sees no GPU. Set it to 'auto'.")
    return torch.device("cpu")


def choose_dtype(compute: Compute, device: torch.device) -> torch.dtype:
    """bfloat16 where the device computes it natively; emulating it is slower than float32."""
    if compute.precision != "auto":
        return torch.bfloat16 if compute.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
