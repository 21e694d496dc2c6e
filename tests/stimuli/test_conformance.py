"""Every family, with tiny random weights, on the GPU if there is one."""

import numpy as np
import pytest

from benchmarks import conformance
from neuroworld.artefacts.features import read_features
from neuroworld.settings import Compute
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.settings import FAMILIES, PLAIN
from tests.stimuli.movies import noise_movie
from tests.stimuli.tiny import LANGUAGE_MODELS, SENTENCE, tiny_family

COMPUTE = Compute(device="auto", precision="float32")


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endings")
    words = ["Größe", "42", "naked.", *SENTENCE.split()]
    return conformance.two_endings(noise_movie(folder / "noise.mkv"), words, folder)


@pytest.mark.parametrize("model_type", [*FAMILIES, *LANGUAGE_MODELS])
def test_a_family_conforms(model_type, endings, tmp_path):
    section = tiny_family(model_type, tmp_path / "weights")
    extractor = conformance.extractor_of(section, COMPUTE, tmp_path / "cache")
    assert conformance.least_cosine(extractor, endings[0]) > 0.99999
    assert conformance.leak(extractor, endings) <= conformance.MOST_LEAK

    def alone(layers, cache, others=()):
        settings = extractor.settings.model_copy(update={"layers": layers})
        return Extractor("tried", settings, extractor.weights, COMPUTE, tmp_path / cache, others)

    # Other layers, earlier and overlapping ones too, come from the same pass.
    depths = [(0.5, 0.75, 1.0), (0.0, 0.25), (0.25, 0.5, 0.75)]
    alone(depths[0], "together", depths).file(endings[0])
    for layers in depths:
        later = alone(layers, "together")
        shared, own = (read_features(e.file(endings[0])) for e in (later, alone(layers, "cache")))
        np.testing.assert_allclose(shared.values, own.values, atol=1e-4)
        assert "encoder" not in vars(later)


@pytest.mark.parametrize("checkpoint", PLAIN)
def test_plain_features_are_past_only(checkpoint, endings, tmp_path):
    extractor = conformance.extractor_of({"checkpoint": checkpoint}, COMPUTE, tmp_path)
    assert conformance.leak(extractor, endings) == 0
