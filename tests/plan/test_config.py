import pytest
import yaml

from neuroworld.config import parse_config
from neuroworld.errors import InputError
from tests.plan import settings_reference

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
