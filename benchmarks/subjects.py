"""Many simulated subjects, from tables to the report: time and memory, in all and by rule.

Run as `python -m benchmarks.subjects [--subjects 1000] [--split random] [--cores 2]`.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml
from scipy.signal import lfilter

from neuroworld.packaged import command

FILM_S, TR_S, PARCELS, WIDTH = 300, 1.5, 400, 16


def write_study(root: Path, subjects: int, split: str) -> Path:
    """Everyone sees one five-minute film. A tenth of the parcels follow each of two modalities."""
    rng, volumes = np.random.default_rng(0), round(FILM_S / TR_S)
    film, evoked = {"stimulus": "film", "features_hz": 1 / TR_S}, np.zeros((volumes, PARCELS))
    for index, modality in enumerate(("video", "audio")):
        np.save(root / f"{modality}.npy", features := rng.normal(size=(volumes, WIDTH)))
        film[f"features_{modality}"] = f"{modality}.npy"
        weights = rng.normal(size=(WIDTH, PARCELS // 10)) / WIDTH**0.5
        evoked[3:, index::10] = features[:-3] @ weights
    names = [f"{number:04}" for number in range(subjects)]
    for name in names:
        bold = lfilter([1], [1, -0.6], evoked + rng.normal(size=evoked.shape), axis=0)
        np.save(root / f"{name}.npy", bold.astype(np.float32))
    runs = pd.DataFrame({"subject": names, "bold": [f"{name}.npy" for name in names]})
    runs.assign(run=1, stimulus="film", tr=TR_S).to_csv(root / "runs.tsv", sep="\t", index=False)
    pd.DataFrame([film]).to_csv(root / "stimuli.tsv", sep="\t", index=False)
    study = {"layout": "table", "root": str(root), "splits": [split]}
    config = {
        "results": str(root / "results"),
        "datasets": {"simulated": study | {"parcellation": {"atlas": f"schaefer{PARCELS}"}}},
        "models": ["neuroworld-plus", "persistence", "ar", "arx"],
        "decoding": {"enabled": False},  # it downloads Neurosynth, and takes no longer for more
    }
    (root / "study.yaml").write_text(yaml.safe_dump(config))
    return root / "study.yaml"


def rule_of(process: psutil.Process) -> str:
    """A job has its log open."""
    logs = [Path(file.path) for file in process.open_files() if "/results/logs/" in file.path]
    parts = logs[0].with_suffix("").parts if logs else ("logs", "snakemake")
    return next(part for part in parts[parts.index("logs") + 1 :] if part != "simulated")


def watch(run: psutil.Popen) -> tuple[pd.DataFrame, float]:
    """Each process's rule, CPU seconds and peak GB; and the peak GB of all together."""
    seen: dict[int, tuple[str, float, float]] = {}
    peak_gb = 0.0
    while run.poll() is None:
        total_gb = 0.0
        with suppress(psutil.NoSuchProcess):
            for process in (run, *run.children(recursive=True)):
                rule, _, most_gb = seen.get(process.pid, ("snakemake", 0, 0))
                rule = rule_of(process) if rule == "snakemake" else rule
                total_gb += (gb := process.memory_info().rss / 1e9)
                seen[process.pid] = rule, sum(process.cpu_times()[:2]), max(gb, most_gb)
        peak_gb = max(peak_gb, total_gb)
        time.sleep(0.25)
    return pd.DataFrame(seen.values(), columns=["rule", "cpu_s", "gb"]), peak_gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--split", choices=["random", "cv"], default="random")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a new folder for the study and its results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (root := (options.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        config = write_study(root, options.subjects, options.split)
        start_s, words = time.perf_counter(), command(config, "all", f"--cores={options.cores}")
        with (root / "snakemake.log").open("w") as log:
            run = psutil.Popen(words, cwd=root, stdout=log, stderr=subprocess.STDOUT)
            processes, peak_gb = watch(run)
        if run.returncode:
            raise SystemExit((root / "snakemake.log").read_text()[-4000:])
        wall_s = time.perf_counter() - start_s
    rules = processes.groupby("rule").agg({"cpu_s": "sum", "gb": "max"})
    counts = Counter(processes["rule"])
    print("| Rule | Processes | CPU s | Peak GB |\n" + "|---" * 4 + "|")
    for rule, cpu_s, gb in rules.sort_values("cpu_s", ascending=False).itertuples():
        print(f"| {rule} | {counts[rule]} | {cpu_s:.0f} | {gb:.1f} |")
    print(
        f"\n{options.subjects} simulated subjects, split {options.split}, {options.cores} cores: "
        f"{wall_s:.0f} s, {sum(os.times()[2:4]):.0f} CPU s, {peak_gb:.1f} GB at the peak"
    )


if __name__ == "__main__":
    main()
