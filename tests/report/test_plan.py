import pytest

from neuroworld.jobs import figures
from tests.report.planted import CAPTIONS, simulated_study

BRAIN_MAPS = {"cortex", "movie_share", "alignment_gain", "multimodal_gain", "mosaic"}


@pytest.mark.parametrize(
    ("dataset", "config", "absent"),
    [
        ({}, {}, set()),
        ({"parcellation": {"atlas": "schaefer500"}}, {}, set()),
        ({"modalities": ["video"]}, {}, {"multimodal_gain", "mosaic"}),
        ({}, {"ablate": []}, {"movie_share", "modalities", "multimodal_gain", "mosaic"}),
        (
            {},
            {"models": ["persistence"]},
            BRAIN_MAPS - {"cortex"} | {"modalities", "training", "latent"},
        ),
    ],
)
def test_what_the_study_cannot_support_is_left_out(tmp_path, dataset, config, absent):
    study = simulated_study(tmp_path, dataset, **config)
    assert figures.left_out(study).keys() - {"adaptation", "backbones"} == absent
    assert figures.drawn(study).keys() == figures.FIGURES.keys() - absent - {
        "adaptation",
        "backbones",
    }
    assert figures.literature(study) != "neurosynth"


def test_every_figure_has_a_caption():
    assert {path.stem for path in CAPTIONS} == {*figures.FIGURES, "workflow"}
