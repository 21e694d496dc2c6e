"""The jobs of the leave-subjects-out experiment that run no model, and so need no torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.samples import Samples, read_samples, write_samples
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.settings import Job


def write_without(
    left_out: list[str], inputs: dict[str, Path], outputs: dict[str, Path], job: Job
) -> None:
    """Write `train` and `val` as if one fold of subjects had never been scanned."""
    for partition, path in outputs.items():
        samples = read_samples(inputs[partition])
        everyone = samples.info.subjects
        subjects = tuple(name for name in everyone if name not in left_out)
        kept = np.array([everyone[segment.subject] in subjects for segment in samples.segments])
        rows = np.repeat(kept, [segment.volumes for segment in samples.segments])
        segments = tuple(
            replace(s, subject=subjects.index(everyone[s.subject]), row=int(rows[: s.row].sum()))
            for s, keep in zip(samples.segments, kept, strict=True)
            if keep
        )
        volumes = samples.info.train_volumes * len(subjects) // len(everyone)  # sizes the model
        info = replace(samples.info, subjects=subjects, train_volumes=volumes)
        arrays = samples.bold[rows], samples.valid[rows], samples.observed[kept]
        fewer = Samples(info, segments, *arrays, samples.stimulus, samples.shown)
        write_samples(path, fewer, job.provenance)


def join_folds(folds: list[Path], table: Path) -> None:
    write_tsv(table, pd.concat(map(read_tsv, folds)).sort_values(["model", "minutes", "subject"]))
