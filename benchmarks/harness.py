"""Time a stage beside its peer in one run, and check that both give the same answer."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float  # growth of resident memory while it ran
    result: Any


@dataclass(frozen=True)
class Comparison:
    stage: str  # with the size of its input
    peer_name: str
    ours: Measurement
    peer: Measurement
    agreement: str  # such as "cosine 0.9998"
    agrees: bool


def measure(work: Callable[[], Any], *, scale: float = 1.0) -> Measurement:
    """Run `work` once. `scale` extrapolates the time of a peer too slow to run in full.

    On a GPU, `work` must return its result on the host, so that the device has finished.
    """
    process = psutil.Process()
    before = process.memory_info().rss
    peak, done = before, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.01):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    try:
        result = work()
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    return Measurement(seconds * scale, (peak - before) / 2**20, result)
