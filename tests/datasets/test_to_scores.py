"""Each layout's mock tree through Snakemake, with tiny backbones, as far as `scores`."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.tsv import read_tsv
from tests.datasets import mocks

SNAKEFILE = Path(__file__).parents[2] / "workflow/Snakefile"
BUILDERS = {
    "algonauts": mocks.algonauts,
    "cinebrain": partial(mocks.cinebrain, form="vectors"),
    "sg-mind": partial(mocks.sg_mind, fold=(6827, 3, 2)),
    "fmriprep": mocks.fmriprep,
    "studyforrest": mocks.studyforrest,
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", BUILDERS)
def test_a_mock_tree_is_scored_with_its_flashes_in_place(layout, tmp_path):
    from tests.stimuli.tiny import tiny_backbones

    dataset = BUILDERS[layout](tmp_path / "data")
    if layout == "cinebrain":  # the sound of 54 minutes would take too long
        dataset["modalities"] = ["video"]
    features = tiny_backbones(tmp_path / "models")
    features["video"] |= {"frames": 2, "window_s": 0.5}
    config = {"datasets": {"study": dataset}, "features": features, "horizons": [5]}
    config["models"] = ["persistence", "arx"]
    (tmp_path / "study.yaml").write_text(json.dumps(config, default=str))
    command = ["scores", "-s", SNAKEFILE, "--cores", "1", "--configfile", "study.yaml"]
    subprocess.run([sys.executable, "-m", "snakemake", *command], cwd=tmp_path, check=True)

    scores = read_tsv(tmp_path / "results/study/scores.tsv")
    pearson = scores.query("metric == 'pearson' and condition == 'rollout'")
    assert set(pearson.model) == {"persistence", "arx"} and np.isfinite(pearson.value).all()
    found = []
    for side in ("train", "val", "test"):
        for path in (tmp_path / "results/study").rglob(f"{side}.safetensors"):
            found += flashes_and_spikes(read_samples(path))
    assert len(found) >= 3 and all(flash == spike for flash, spike in found), found


def flashes_and_spikes(samples):
    """In each segment that holds a spike: the volumes of its oddest picture and of the spike."""
    video = samples.stimulus[:, samples.info.columns["video"]].astype(float)
    for segment, observed in zip(samples.segments, samples.observed, strict=True):
        bold = samples.bold[segment.rows][:, observed].mean(axis=1)
        bins = video[segment.bin_rows(np.arange(segment.volumes))]
        oddness = np.abs(bins - np.median(bins, axis=0)).sum(axis=1)
        if bold.max() > 2:
            yield int(oddness.argmax()), int(bold.argmax())
