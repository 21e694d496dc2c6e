"""Choose the device and the precision, and explain a GPU that cannot be used or is too small."""

import logging
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neuroworld.errors import InputError
from neuroworld.settings import Compute

log = logging.getLogger("neuroworld")

INSTALL = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/"
NO_CARDS = ("", "-1", "NoDevFiles")  # how users and SLURM hide all cards in CUDA_VISIBLE_DEVICES
OUT_OF_MEMORY = re.compile("(CUDA|MPS).*out of memory|ALLOC_FAILED")  # outside torch's allocator


def choose_device(compute: Compute) -> torch.device:
    """The GPU when torch can use one, unless the config names a device. The choice is logged."""
    device = torch.device("cuda" if compute.device != "cpu" and _gpu_works(compute) else "cpu")
    log.info(
        "Device: %s, with torch %s. Precision: %s for backbones and training steps, else float32",
        torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        torch.__version__,
        str(choose_dtype(compute, device)).removeprefix("torch."),
    )
    return device


def backbone_device(compute: Compute) -> torch.device:
    """Backbones can also use Apple's GPU. Fits cannot: they need float64, which it lacks."""
    if compute.device == "auto" and torch.backends.mps.is_available():
        log.info("Device: Apple's GPU, with torch %s", torch.__version__)
        return torch.device("mps")
    return choose_device(compute)


def choose_dtype(compute: Compute, device: torch.device) -> torch.dtype:
    """bfloat16 where the device computes it natively; emulating it is slower than float32."""
    if compute.precision != "auto":
        return torch.bfloat16 if compute.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def gpu_memory(task: str, remedy: str) -> Iterator[None]:
    """Run a block in which a full GPU becomes a message: too little memory to `task`."""
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or OUT_OF_MEMORY.search(str(error))):
            raise
        raise InputError(
            f"The GPU has too little memory to {task}. Use a larger or idle card, {remedy}, or "
            "set compute.device to cpu."
        ) from error


def _gpu_works(compute: Compute) -> bool:
    """A GPU that fails stops a job that asked for one; under `auto`, a visible one is reported."""
    if (failure := _gpu_failure()) is None:
        return True
    driver, cards = _driver_cuda(), os.environ.get("CUDA_VISIBLE_DEVICES")
    fault = (
        f"torch {torch.__version__} (CUDA {torch.version.cuda or 'none'}) cannot use a GPU: "
        f"{failure}. The driver's CUDA version is {driver or 'unknown'}. {_remedy(driver)}"
    )
    if compute.device == "cuda":
        raise InputError(f"{fault} To go without a GPU, set compute.device to cpu.")
    if cards not in NO_CARDS and (cards or driver):
        log.warning("%s Until then the CPU is used, which can take days for a movie.", fault)
    return False


def _gpu_failure() -> str | None:
    """Why a computation fails there. A build may see a card and still have no code for it."""
    if not torch.cuda.is_available():
        return "it sees none"
    try:
        with gpu_memory("start", "stop what else runs on it"):
            torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def _driver_cuda() -> str | None:
    """The newest CUDA that the NVIDIA driver supports, such as `12.2`; None without a card."""
    try:
        table = subprocess.run(["nvidia-smi"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"CUDA (?:UMD )?Version: *(\d+\.\d+)", table)
    return found[1] if found else None


def _remedy(driver: str | None) -> str:
    """A build runs under any driver of its major version or newer. Only cu126 has older cards."""
    if driver is None:
        return (
            "Run `nvidia-smi` where the job runs. If it shows a card, install the build for the "
            f"CUDA version that it names, cu126 for 12 or cu130 for 13: `{INSTALL}cu126`."
        )
    if float(driver) < 12:
        return f"Have the driver updated to CUDA 12 or newer, and then run `{INSTALL}cu126`."
    build = "cu130" if float(driver) >= 13 and float(torch.version.cuda or 0) < 13 else "cu126"
    return f"Install the {build} build: `{INSTALL}{build}`."
