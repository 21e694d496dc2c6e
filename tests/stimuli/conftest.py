import pytest

from neuroworld.stimuli.settings import Extraction
from tests.stimuli.tiny import tiny_backbones


@pytest.fixture(scope="session")
def section(tmp_path_factory):
    return tiny_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture
def tiny(section):
    return Extraction(**section)
