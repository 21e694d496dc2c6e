"""What the page says of studies whose tables were planted."""

import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.config import Config
from neuroworld.evaluation.targets import MIN_UNITS, ONSET_S
from neuroworld.jobs.check import open_studies
from neuroworld.jobs.terminal import headline
from tests.report import planted
from tests.report.planted import edit
from tests.report.test_atlases import volume_file

PLAIN = {"decoding": {"enabled": False}, "ablate": []}


def words(page):
    body = re.sub(r"<(script|style|head)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"</?(b|i|code)>", "", body)).replace("><", "> <").split())


def text(page):
    return " ".join(re.sub(r"<(?!script)[^>]*>", " ", words(page)).split())


def planted_study(folder, dataset=(), **config):
    study = planted.simulated_study(folder, dataset, **PLAIN | config)
    planted.write_results(study)
    planted.blank_figures(study)
    return study


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return planted_study(tmp_path_factory.mktemp("results"))


@pytest.fixture
def study(original, tmp_path):
    study = planted.simulated_study(tmp_path, **PLAIN)
    shutil.copytree(original.folder, study.folder)
    return study


def test_a_sound_study_is_explained_on_the_page(study):
    page = planted.build_page(study)
    said = text(page)
    card = said[: said.index("Table 1")]
    for sentence in [
        "neuroworld is best The leak audit passed. No run was flagged. Simulated data.",
        "Not past-only: whole-run cleaning",
        "its length is the horizon",
        "Pearson is the correlation over time",
        "ar is a control that forecasts from the observed fMRI",
        "95% intervals for new subjects and film, from 4 subjects × 9 blocks of 30 s",
    ]:
        assert sentence in card
    assert "No motion limit was set" in said
    assert "<td><b>0.200 [0.190, 0.210]</b></td>" in page
    assert "Table 3" not in said and "<th>Cls@Top10</th>" not in page
    assert 'href="tables/table2.tex"' in page and 'href="demo/maps/score.dscalar.nii"' in page
    assert "Which modality forecasts each parcel: neuroworld was not retrained" in said
    assert "<script>alert" not in page and "&lt;script&gt;alert" in page
    assert "<td>10.0%</td>" in page  # censoring, weighted by volumes
    printed = headline(study.config.results / "report.html")
    assert printed.startswith("demo (simulated data), random split: neuroworld is best.\n  It fore")


def test_the_methods_say_what_ran(study):
    said = text(planted.build_page(study))
    for sentence in [
        "in the seven networks of Yeo et al. (2011)",
        "regressed out, with weights from the training data: csf, trans_x.",
        "The video features came from a tiny video model.",
        "16 principal components of the 24 features in each of 2 groups of layers were kept",
        "20 epochs of gradient descent (AdamW) on next-latent prediction with SIGReg",
        "was kept (epoch 7)",
        f"left out the first {ONSET_S:g} s of each playback",
        f"With fewer than {MIN_UNITS} units of film",
        "1,240 volumes were scored at a horizon of 20",
    ]:
        assert sentence in said


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (lambda log: log.assign(epoch=log["epoch"] - 7)[6:], "gradient descent added nothing"),
        (
            lambda log: log[:1].assign(epoch=0, kept=True, stage="ridge", detail="a ridge"),
            "neuroworld was fitted in closed form: a ridge.",
        ),
    ],
)
def test_training_that_took_no_effect_is_not_described(study, change, sentence):
    edit(study, "training", change)
    said = text(planted.build_page(study))
    assert sentence in said and "SIGReg" not in said


def test_a_failed_audit_takes_the_headline(study):
    edit(study, "audit", lambda table: table.assign(passed=False, largest_change=0.3))
    said = text(planted.build_page(study))
    assert "these scores must not be used The leak audit FAILED." in said
    assert "does not move it FAILED 1 0.3" in said and "neuroworld is best" not in said


def test_each_bad_run_and_repeat_is_listed_with_its_reason(study):
    run = {"subject": "07", "run": "2", "stimulus": "film"}
    late = run | {"problem": ["out of step"], "reason": "It lags by +8.0 s."}
    edit(study, "flagged", lambda _: pd.DataFrame(late))
    edit(study, "by_run", lambda t: t.assign(subject="09", left_out=[None, "too short"]))
    repeat = {"split": ["random"], "stimulus": "b", "start_s": 5.0, "source_stimulus": "a"}
    edit(study, "repeats", lambda table: pd.DataFrame(repeat).reindex(columns=table.columns))
    said = text(planted.build_page(study))
    assert said.index(f"2 of {len(study.tables.viewings)} runs need a look.") < said.index(
        "Table 1"
    )
    assert "07 2 film out of step It lags by +8.0 s." in said
    assert "left out Not scored: too short." in said
    assert "Split Stimulus From, s Repeats random b 5 a" in said


def test_too_little_film_gets_no_verdict_anywhere(study):
    for name in ("intervals", "differences", "movie_share", "contrasts", "parcel_tests"):
        unsure = dict.fromkeys(["low", "high", "p", "q"], np.nan)
        edit(study, name, lambda t, u=unsure: t.assign(**u, passed=False, note=planted.TOO_FEW))
    said = text(planted.build_page(study))
    assert "too little test film for a verdict" in said
    assert f"No parcel was tested. {planted.TOO_FEW}" in said
    assert not re.search(
        r"world is best|movie helps:|excludes zero|\[\d", said[: said.index("Methods Data.")]
    )


def test_several_horizons_splits_and_data_sets(tmp_path):
    datasets = {"one": {"layout": "simulated", "splits": ["random", "cv"]}}
    datasets["two"] = {"layout": "simulated", "parcellation": {"max_fd_mm": 0.4}}
    config = {"models": ["neuroworld", "ar"], "horizons": [20, 50]} | PLAIN
    studies = open_studies(Config(results=tmp_path, datasets=datasets, **config))

    def longer(table):
        return pd.concat([table, table.assign(horizon=50)])

    def reversed_in_cv(table):
        swapped = table.replace({"neuroworld": "ar", "ar": "neuroworld"})
        return pd.concat([table, swapped.assign(split="cv")])

    for study in studies:
        planted.write_results(study)
        planted.blank_figures(study)
        for name in ("scores", "intervals", "by_run"):
            edit(study, name, longer)
    for name in ("scores", "intervals", "differences", "by_run", "audit"):
        edit(studies[0], name, reversed_in_cv)
    page = planted.build_page(*studies)
    cards = re.findall(r'"context">(\w+), .*?\((\w+) split\)</p>\s*<h2>(.*?)</h2>', page)
    assert cards == [
        ("one", "random", "neuroworld is best"),
        ("one", "cv", "ar is best"),
        ("two", "random", "neuroworld is best"),
    ]
    said, table = text(page), read_tsv(tmp_path / "tables/table3.tsv").query("dataset == 'one'")
    assert list(table["model"]) == ["neuroworld", "ar"] * 2 + ["ar", "neuroworld"] * 2
    assert "Table 3." in said and "one cv 50 ar 0.200 [0.190, 0.210]" in said
    assert "5-fold cross-validation" in said and "two: Figures" in said
    assert said.count("No motion limit was set") == 1
    assert "censored above a framewise displacement of 0.4 mm." in said


def test_an_atlas_of_ones_own_is_drawn_and_not_called_schaefers(tmp_path):
    (atlas,) = volume_file(tmp_path)
    parcellation = {"atlas": str(atlas), "atlas_space": "MNI152NLin6Asym"}
    study = planted_study(tmp_path / "results", {"parcellation": parcellation})
    write_manifest(study.folder / "atlas/files.json", {"own/0": atlas}, {})
    edit(study, "parcels", lambda table: table.assign(atlas="custom"))
    page = planted.build_page(study)
    assert "<canvas" in page and 'href="demo/figures/cortex.png"' in page
    assert "of the atlas mine.nii." in text(page) and "Schaefer" not in text(page)


def test_what_the_config_adds_is_shown(tmp_path):
    page = planted.build_page(planted_study(tmp_path, leave_out={}, features={"preset": "fast"}))
    assert "demo/figures/adaptation.svg" in page
    assert page.index("cheaper <code>fast</code>") < page.index("Table 1")
