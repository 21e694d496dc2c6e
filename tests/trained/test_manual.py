"""Run every example of docs/using-a-model.md, and open what they wrote."""

import os
import pickle
import pickletools
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neuroworld
from neuroworld import packaged
from neuroworld.cli import main
from neuroworld.errors import InputError
from neuroworld.trained import bundle
from neuroworld.trained.export import read_lengths
from tests.datasets.mocks import new
from tests.fmri.builders import nifti

PAGE = Path(__file__).parents[2] / "docs/using-a-model.md"
LENGTHS = {"friends-s7": {"s07e01a": 17}, "ood": {"chaplin1": 20, "wot2": 18}}
FILES = {
    "movie.mp4": "film3.mp4",
    "other.mp4": "film2.mp4",
    "words.tsv": "film3.tsv",
    "scan.dtseries.nii": "sub-01_film3.dtseries.nii",
    "confounds.tsv": "sub-01_film3.tsv",
    "atlas.dlabel.nii": "atlas.dlabel.nii",
    "new_study": ".",
    "algonauts/stimuli/movies/friends/s7/friends_s07e01a.mkv": "film3.mp4",
    "algonauts/stimuli/transcripts/friends/s7/friends_s07e01a.tsv": "film3.tsv",
    "algonauts/stimuli/movies/ood/chaplin/task-chaplin1_video.mkv": "film2.mp4",
    "algonauts/stimuli/movies/ood/wot/task-wot2_video.mkv": "film1.mp4",
    "algonauts/stimuli/transcripts/ood/wot/ood_wot2.tsv": "film1.tsv",
}


class StartedError(Exception):
    """In place of the process that `neuroworld run` becomes."""


def start(program, arguments):
    raise StartedError(arguments)


def test_the_examples_run_and_write_what_the_page_says(filmed, whisper, tmp_path, monkeypatch):
    model = filmed.model("neuroworld-plus")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(os, "execv", start)
    atlas = nifti(tmp_path / "schaefer.nii", np.arange(1100).reshape(10, 10, 11) % 1001)
    monkeypatch.setattr(bundle, "schaefer_files", lambda size, space: (atlas,))
    shutil.copytree(model.folder, "model")
    shutil.copytree(model.cache, ".cache/neuroworld")
    for name, source in FILES.items():
        new(tmp_path / name).symlink_to(filmed.root / source)
    for subject, extra in (("sub-01", 0), ("sub-02", 1)):
        for movies, lengths in LENGTHS.items():
            name = f"algonauts/fmri/{subject}/target_sample_number/{subject}_{movies}_fmri_samples"
            np.save(new(Path(name)), {key: count + extra for key, count in lengths.items()})

    names, started = {}, []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.S):
        if language == "python":
            exec(block, names)
            continue
        for line in block.replace("\\\n", " ").splitlines():
            try:
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
            except StartedError as process:
                started += process.args
            if "--video" in line:
                check_images(Path("forecast"), atlas)
                seedless = pd.read_csv("forecast/forecast.tsv", sep="\t").iloc[:, 2:].fillna(0)

    planned = subprocess.run([*started[0], "--dry-run"], capture_output=True, text=True, check=True)
    assert re.search(r"^bundle +5$", planned.stdout + planned.stderr, re.M)
    assert Path(started[1][-1].removeprefix("--profile="), "config.yaml").is_file()
    assert Path("what-if/difference.png").stat().st_size and names["ahead"].values.shape == (
        5,
        1000,
    )
    assert neuroworld.load("model-09").description.adapted == ["sub-09"]
    season, others = submitted("friends_s7"), submitted("ood")
    assert_allclose(season["sub-01"]["s07e01a"], np.pad(seedless[:16], [(1, 0), (0, 0)]), atol=1e-4)
    shapes = {name: (array.shape, array.dtype) for name, array in others["sub-02"].items()}
    assert shapes == {"chaplin1": ((21, 1000), np.float32), "wot2": ((19, 1000), np.float32)}


def check_images(folder, volume_atlas):
    table = (
        pd.read_csv(folder / "forecast.tsv", sep="\t")
        .iloc[:, 2:]
        .rename(columns=int)
        .dropna(axis=1)
    )
    for name, atlas in (("nii.gz", volume_atlas), ("dtseries.nii", "atlas.dlabel.nii")):
        means = neuroworld.parcellate(folder / f"forecast.{name}", atlas)
        assert_allclose(means[table.columns], table, atol=1e-4)
    with av.open(str(folder / "forecast.mp4")) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    assert abs(len(frames) / 12 - (17 + 11) * 1.49) < 0.1  # with 15 s after the movie
    assert frames[0][:, :640].mean() > 50 > 5 > frames[-1][:, :640].mean()
    changes = [np.abs(frames[0][:, 640:] - frames[i][:, 640:].astype(int)).mean() for i in (16, 19)]
    assert changes[1] > 3 * changes[0]  # the cortex moves on with the next volume, at 1.49 s


def submitted(name):
    with zipfile.ZipFile(f"{name}.zip") as archive:
        path = archive.extract(f"fmri_predictions_{name}.npy")
    words = [value for _, value, _ in pickletools.genops(Path(path).read_bytes()[128:])]
    assert {word for word in words if isinstance(word, str) and "numpy" in word} == {"numpy"}
    return np.load(path, allow_pickle=True).item()


def test_a_lengths_file_is_never_unpickled(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(path := tmp_path / "lengths.npy", {"wot1": 353, "note": Touch()})
    assert read_lengths(path, "ood") == {"wot1": 353} and not (tmp_path / "ran").exists()
    path.write_bytes(pickle.dumps({"wot1": 353}))
    with pytest.raises(InputError, match="datalad get"):
        read_lengths(path, "ood")


def test_init_never_overwrites(tmp_path, capsys):
    arguments = ["init", "table", "--out", str(tmp_path / "study.yaml")]
    assert main(arguments) == 0 and "layout: table" in (tmp_path / "study.yaml").read_text()
    assert main(arguments) == 1 and "already exists" in capsys.readouterr().err


@pytest.mark.parametrize("options", [[], ["-c2"], ["--cores", "2"], ["--slurm"], ["--profile=x"]])
def test_run_uses_every_core_unless_told_otherwise(options):
    command = packaged.command(packaged.configs()["demo"], "scores", *options)
    assert ("--cores=all" in command) == (not options)


def test_help_loads_nothing_heavy():
    code = "import sys, neuroworld.cli as c; c.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "torch", "snakemake"} & set(loaded)
