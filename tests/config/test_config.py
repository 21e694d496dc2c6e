from pathlib import Path

import pytest
import yaml

from neuroworld import packaged
from neuroworld.config import parse_config, read_config
from neuroworld.errors import InputError
from tests.config import settings_reference

STUDY = {"datasets": {"mine": {"layout": "table", "root": "data"}}}


def test_every_fault_is_listed_with_its_place_and_the_nearest_known_name():
    values = {
        "datasets": {
            "mine": {"layout": "table", "lag": 1},
            "other": {"layout": "table", "lag_tr": -1},
        },
        "models": ["nueroworld"],
        "model_settings": {"neuroworld-plus": {"dynamics": {"latent": 3}}},
    }
    with pytest.raises(InputError) as raised:
        parse_config(values, "study.yaml")
    for expected in (
        "study.yaml: datasets.mine: unknown key 'lag': did you mean 'lag_tr'?",
        "datasets.other.lag_tr: Input should be greater than or equal to 0, but it is -1",
        "unknown model 'nueroworld': did you mean 'neuroworld'?",
        "neuroworld-plus.dynamics: unknown key 'latent': did you mean 'latents'?",
    ):
        assert expected in str(raised.value)


def test_the_controls_run_by_default_and_the_first_model_is_ablated_and_interpreted():
    assert {"persistence", "ar", "arx", "neuroworld-plus"} < set(parse_config(STUDY, "").models)
    config = parse_config(STUDY | {"models": ["arx", "ar"]}, "")
    assert (config.ablated, config.interpreted) == (("arx",), "arx")
    with pytest.raises(InputError, match="add it to `models`"):
        parse_config(STUDY | {"models": ["arx"], "interpret": "tribe"}, "")


def test_the_settings_reference_is_up_to_date():
    assert settings_reference.PAGE.read_text(encoding="utf-8") == settings_reference.render()


@pytest.mark.parametrize("path", sorted(settings_reference.PAGE.parent.glob("*.yaml")))
def test_every_shipped_config_is_valid(path):
    assert parse_config(yaml.safe_load(path.read_bytes()), str(path)).datasets


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15)
)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("models: [ar]\nseeds: [1]\nmodels: [arx]\n", "line 3: 'models' is already set on line 1"),
        ("datasets:\n  a: {root: x}\n  'a': {root: y}\n", "line 3: 'a' is already set on line 2"),
        ("models: [ar]\ndatasets:\n\ta: 1\n", "line 3"),
        ("models: [ar\nseeds: [1]\n", "line 2"),
        ("", "holds no settings"),
        ("a: " + "[" * 5000 + "]" * 5000, "past the limits"),
        ("a: &a [*a]", "past the limits"),
        (BOMB, "past the limits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, text, fault):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=fault):
        read_config(tmp_path / "study.yaml")


def test_a_merge_key_may_be_overridden(tmp_path):
    (tmp_path / "study.yaml").write_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n")
    assert read_config(tmp_path / "study.yaml")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_snakemake_is_given_the_config_as_notepad_saved_it(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text("results: Zürich\n", encoding, newline="\r\n")
    given = next(word for word in packaged.command("study.yaml") if "--configfile" in word)
    assert yaml.safe_load(Path(given.partition("=")[2]).read_text("utf-8")) == {"results": "Zürich"}


@pytest.mark.parametrize(
    ("name", "splits", "fault"),
    [
        ("finale", None, "'finale' is not in `splits`"),
        ("finale", ["random"], "'finale' is not in `splits`"),
        ("s1/s2", ["s1/s2"], "'s1/s2' must name a folder"),
        ("{a}", ["{a}"], "must name a folder"),
        ("..", [".."], "must name a folder"),
    ],
)
def test_a_hold_out_is_used_or_refused(name, splits, fault):
    study = STUDY["datasets"]["mine"] | {"holdouts": {name: {"test": ["a"]}}, "splits": splits}
    with pytest.raises(InputError, match=fault):
        parse_config({"datasets": {"mine": study}}, "")


def test_results_may_be_under_the_home_folder_but_hold_no_braces():
    assert parse_config(STUDY | {"results": "~/out"}, "").results == Path.home() / "out"
    with pytest.raises(InputError, match=r"results: .* braces"):
        parse_config(STUDY | {"results": "out/{x}"}, "")
