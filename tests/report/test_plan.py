import numpy as np
import pytest

from neuroworld.jobs import figures
from tests.fmri.builders import annot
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


@pytest.mark.parametrize(("vertices", "decoded"), [(10242, True), (5000, False)])
def test_a_surface_atlas_is_decoded_only_on_a_standard_mesh(tmp_path, vertices, decoded):
    files = [annot(tmp_path / f"{side}.a.annot", np.arange(vertices) % 3) for side in ("lh", "rh")]
    study = simulated_study(tmp_path / "results", {"parcellation": {"atlas": [*map(str, files)]}})
    assert "alignment_gain" in figures.drawn(study)
    assert bool(figures.literature(study)) == decoded
