"""No writer replaces anything but its own earlier output."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import neuroworld as nw
from neuroworld.cli import main
from tests.datasets.mocks import new


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def command(filmed, tmp_path, monkeypatch):
    model = filmed.model("arx")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model.folder, "model")
    shutil.copy(filmed.root / "film3.mp4", "movie.mp4")
    shutil.copy(filmed.root / "film3.tsv", "words.tsv")

    def run(name, *options, movie="movie.mp4"):
        shared = ["--transcript", "words.tsv", "--cache", str(model.cache), "--horizon", "2"]
        return main([name, "model", movie, *shared, *options])

    return run


@pytest.mark.parametrize(
    "name", ["forecast.tsv", "forecast_low.tsv", "forecast.json", "forecast.mp4", "difference.png"]
)
def test_a_users_file_stops_the_command_before_any_work(
    name, command, tmp_path, monkeypatch, capsys
):
    new(Path("out", name)).write_text("mine")
    before = contents(tmp_path)
    monkeypatch.setattr("neuroworld.trained.movie.featurise", None)
    asked = ["what-if", "--remove", "audio"] if name.startswith("difference") else ["forecast"]
    assert command(*asked, "-o", "out", "--video") == 1
    assert f"{name} already exists" in capsys.readouterr().err and contents(tmp_path) == before


def test_an_earlier_output_is_replaced_whole_unless_it_is_an_input(command, tmp_path, capsys):
    new(Path("out/notes.txt")).write_text("mine")
    for _ in range(2):
        assert command("forecast", "-o", "out", "--video", "--cifti") == 0
        assert command("what-if", "--remove", "audio", "-o", "out") == 0
    Path("link.mp4").symlink_to("out/forecast.mp4")
    Path("alias").symlink_to("out")
    before = contents(tmp_path)
    assert command("forecast", "-o", "alias", movie="link.mp4") == 1
    assert "link.mp4 is an input" in capsys.readouterr().err and contents(tmp_path) == before

    assert command("forecast", "-o", "out", "--subject", "sub-01") == 0
    left = {path.name for path in Path("out").iterdir() if "difference" not in path.name}
    assert left == {
        "notes.txt",
        "forecast.json",
        *(f"forecast{e}.tsv" for e in ("", "_low", "_high")),
    }


def test_a_movie_beside_the_outputs_is_left_alone(command):
    Path("movie.mp4").rename("forecast.mp4")
    assert command("forecast", "-o", ".", movie="forecast.mp4") == 0
    assert Path("forecast.mp4").exists()


def test_the_methods_refuse_too(filmed, tmp_path):
    model = filmed.model("arx")
    film = shutil.copy(filmed.root / "film3.mp4", tmp_path / "film.mp4")
    movie = model.watch(film, without=["text"])
    forecast = model.forecast(movie, horizon=2)
    model.save_cifti(forecast, own := tmp_path / "out/forecast.dtseries.nii")
    forecast.save(own.parent)
    for name in (
        "a.nii.gz",
        "a.dtseries.nii",
        "a.png",
        "a.zip",
        "mine/forecast.tsv",
        "mine/parcels.tsv",
    ):
        new(tmp_path / name).write_text("mine")
    before = contents(tmp_path) | contents(model.folder)
    assert own in before
    writers = [
        lambda: forecast.save(tmp_path / "mine"),
        lambda: forecast.save(film),
        lambda: model.save_nifti(forecast, tmp_path / "a.nii.gz"),
        lambda: model.save_cifti(forecast, tmp_path / "a.dtseries.nii"),
        lambda: model.save_figure(forecast, tmp_path / "a.png"),
        lambda: model.save_video(forecast, movie, film),
        lambda: model.submit(tmp_path, "ood", tmp_path / "a.zip"),
        lambda: model.submit(tmp_path, "ood", model.folder / "weights.safetensors"),
        lambda: model.save(tmp_path / "mine"),
        lambda: model.save(film),
        lambda: model.save(model.folder),
        lambda: nw.load(model.folder, cache=model.folder / "atlas"),
        lambda: nw.load(model.folder, cache=film),
    ]
    for write in writers:
        with pytest.raises(nw.InputError, match=r"already exists|is an input|as the cache"):
            write()
    assert contents(tmp_path) | contents(model.folder) == before


def test_save_replaces_only_a_model_that_it_wrote(planted, watch, tmp_path):
    first, second = planted.model("ar"), planted.model("arx")
    new(tmp_path / "saved/notes.txt").write_text("mine")
    first.save(tmp_path / "saved")
    second.save(tmp_path / "saved")
    loaded = nw.load(tmp_path / "saved")
    assert np.array_equal(*(m.forecast(watch(m)).high for m in (second, loaded)))
    assert (tmp_path / "saved/notes.txt").read_text() == "mine"
    with pytest.raises(nw.InputError, match="no part of a model that `save` wrote"):
        first.save(second.folder)  # which the workflow wrote
