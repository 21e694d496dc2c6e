import shutil

import pytest
from neuroworld.plan import fingerprint, interpret, report
from neuroworld.plan.recipe import recipe_file

from tests.report.planted import CAPTIONS, simulated_project

BRAIN_MAPS = {"cortex", "movie_share", "alignment_gain", "multimodal_gain", "mosaic"}


@pytest.mark.parametrize(
    ("dataset", "config", "absent"),
    [
        ({}, {}, set()),
        ({"parcellation": {"atlas": "schaefer500"}}, {}, BRAIN_MAPS),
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
    project = simulated_project(tmp_path, dataset, **config)
    assert interpret.left_out(project, "demo").keys() == absent
    drawn = {path.rpartition("/")[2][:-4] for path in report.everything(project) if ".png" in path}
    assert drawn == interpret.FIGURES.keys() - absent
    assert interpret.downloads(project) == []


def test_every_figure_has_a_caption():
    assert {path.stem for path in CAPTIONS} == {*interpret.FIGURES, "adaptation", "workflow"}


def test_term_tables_do_not_depend_on_the_models(tmp_path):
    projects = simulated_project(tmp_path), simulated_project(tmp_path, models=["arx"], seeds=[3])
    first, second = (interpret.term_tables(p, "neurosynth", "1000") for p in projects)
    assert first == second
    stricter = simulated_project(tmp_path, decoding={"min_z": 5})
    assert interpret.term_tables(stricter, "neurosynth", "1000") != first


def test_restyling_one_figure_changes_only_its_own_drawing(tmp_path, monkeypatch):
    project = simulated_project(tmp_path)
    package = shutil.copytree(fingerprint.PACKAGE, tmp_path / "package")
    monkeypatch.setattr(fingerprint, "PACKAGE", package)

    def recipes():
        fingerprint._parse.cache_clear()
        plans = (report.drawing, interpret.figure_table)
        jobs = {(p.__name__, f): p(project, "demo", f) for p in plans for f in interpret.FIGURES}
        return {(job, recipe_file(recipe, tmp_path / "recipes")) for job, recipe in jobs.items()}

    before = recipes()
    with (package / "report/figures/mosaic.py").open("a") as module:
        module.write("SIZE = 1\n")
    changed = recipes() - before
    fingerprint._parse.cache_clear()
    assert [job for job, _ in changed] == [("drawing", "mosaic")]
