"""The choice of device. No GPU takes part: torch's answers and `nvidia-smi` are stand-ins."""

import logging

import pytest
import torch

from neuroworld.errors import InputError
from neuroworld.hardware import choose_device
from neuroworld.settings import Compute


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Set the CUDA version of the driver and of torch, which sees no GPU."""

    def build(driver, torch_cuda):
        if driver:
            banner = (
                f"| NVIDIA-SMI 535.104.05  Driver Version: 535.104.05  CUDA Version: {driver} |"
            )
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{banner}'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", torch_cuda)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return build


@pytest.mark.parametrize(
    ("driver", "torch_cuda", "message"),
    [
        ("12.2", "13.0", r"\(CUDA 13.0\).*version is 12.2\. Install the cu126 .*whl/cu126"),
        ("13.1", None, r"\(CUDA none\).*version is 13.1\. Install the cu130 .*whl/cu130"),
        ("11.4", "13.0", "version is 11.4. Have the driver updated"),
        (None, "13.0", "version is unknown. Run `nvidia-smi`"),
    ],
)
def test_a_job_that_cannot_use_its_card_names_the_build(machine, driver, torch_cuda, message):
    machine(driver, torch_cuda)
    with pytest.raises(InputError, match=message):
        choose_device(Compute(device="cuda"))


def test_a_card_too_old_for_the_build_is_found_before_any_work(machine, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging")

    machine("13.0", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(InputError, match=r"no kernel image is available\. .*Install the cu126"):
        choose_device(Compute(device="cuda"))


@pytest.mark.parametrize(
    ("driver", "cards", "warned"),
    [("12.2", None, True), (None, "0", True), ("12.2", "", False), (None, None, False)],
)
def test_auto_reports_a_visible_card_that_it_cannot_use(
    machine, monkeypatch, caplog, driver, cards, warned
):
    machine(driver, "13.0")
    if cards is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", cards)
    assert choose_device(Compute()).type == "cpu"
    assert ("whl/cu126" in caplog.text) == warned


def test_the_device_and_the_precision_are_logged(caplog):
    with caplog.at_level(logging.INFO, "neuroworld"):
        choose_device(Compute(device="cpu", precision="bfloat16"))
    assert "Device: cpu" in caplog.text and "Precision: bfloat16" in caplog.text
