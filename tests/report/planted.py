"""Score tables with planted answers, and the rules' functions called on them."""

from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.scalers import BoldScaler, FeatureScaler, Scalers, write_scalers
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.config import Config
from neuroworld.fmri.parcels import finish_table, named_parcels
from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.interpretation import figure_tables
from neuroworld.interpretation.term_maps import write_term_tables
from neuroworld.jobs import figures
from neuroworld.jobs.check import open_studies
from neuroworld.report.draw import write_figures
from neuroworld.report.page import REPEATS, write_page
from neuroworld.report.tables import write_tables
from neuroworld.settings import Job
from neuroworld.simulation.brain import ABSENT, planted_parcels
from neuroworld.simulation.literature import write_sources

CAPTIONS = sorted((Path(__file__).parents[2] / "workflow/report").glob("*.rst"))
IDS = np.arange(1, 1001)
KEY = {"split": "given", "horizon": 20, "metric": "pearson"}
TOO_FEW = "No verdict: that takes 5 independent units of held-out film, and there are 2."
SUBJECT = "<script>alert('$x^$')</script>"


def simulated_study(folder, dataset=(), **config):
    datasets = {"demo": {"layout": "simulated", **dict(dataset)}}
    defaults = {"results": folder, "datasets": datasets, "models": ["neuroworld", "ar"]}
    return open_studies(Config(**defaults | config))[0]


def summaries(scores, *, mismatch, share, margin=0.01):
    """The intervals of models' scores; the first is ablated. With no margin, no verdict."""

    def rows(*values):
        table = pd.DataFrame(values).assign(**KEY, note=None if margin else TOO_FEW)
        reach = margin or np.nan
        return table.assign(low=table["value"] - reach, high=table["value"] + reach)

    first = next(iter(scores))
    intervals = rows(*({"model": model, "value": value} for model, value in scores.items()))
    pairs, gain = list(permutations(scores, 2)) or [(first, first)], scores[first] - mismatch
    passed = bool(margin) and min(share, gain) > margin
    return {
        "intervals": intervals.assign(
            condition="rollout",
            modalities="all",
            seeds=1,
            resampled="4 subjects × 9 blocks of 30 s",
        ),
        "differences": rows(
            *({"model": a, "other": b, "value": scores[a] - scores[b]} for a, b in pairs)
        ),
        "movie_share": rows({"model": first, "control": "none", "value": share, "passed": passed}),
        "contrasts": rows({"model": first, "contrast": "alignment_gain", "value": gain}),
        "audit": pd.DataFrame(
            KEY | {"check": ["later stimulus"], "largest_change": 0.0, "passed": True}
        ),
    }


def parcel_tests(key):
    """Planted parcels gain 0.3 from their own modality and pass; none gains from joining them."""
    planted, noise = planted_parcels(), np.random.default_rng(1).normal(0, 0.02, 1000)
    driven = np.concatenate(list(planted.values()))
    passing = {"score": IDS, "alignment_gain": driven, "movie_share": driven, "multimodal_gain": []}
    passing |= {f"{kind}_{m}": ids for kind in ("alone", "unique") for m, ids in planted.items()}
    tables = []
    for contrast, ids in passing.items():
        passed = np.isin(IDS, ids)
        p = np.where(passed, 0.001, 0.5)
        columns = {"value": noise + 0.3 * passed, "p": p, "q": p, "passed": passed, "note": None}
        tables.append(pd.DataFrame(key | {"contrast": contrast, "parcel": IDS} | columns))
    table = pd.concat(tables, ignore_index=True).assign(other=None, data="simulated")
    table.loc[table["parcel"].isin(ABSENT), ["value", "p", "q", "passed"]] = [*[np.nan] * 3, False]
    return table


def by_parcel(key):
    """Every parcel scores 0.1 from the seed, and 0.3 more when its own modality is aligned."""
    random, planted, tables = np.random.default_rng(0), planted_parcels(), []
    subsets = {"+".join(s): s for n in (1, 2) for s in combinations(sorted(planted), n)}
    for name, used in (subsets | {"all": tuple(planted), "none": ()}).items():
        for condition, side in [
            ("rollout", "val"),
            *((c, "test") for c in ("rollout", "mismatch", "oracle")),
        ]:
            driven = np.isin(IDS, [i for m in used for i in planted[m]]) & (condition != "mismatch")
            pearson = (
                random.normal(0.4 if condition == "oracle" else 0.1, 0.02, 1000) + 0.3 * driven
            )
            columns = {"modalities": name, "condition": condition, "side": side, "id": IDS}
            pearson[np.isin(IDS, ABSENT)] = np.nan
            tables.append(pd.DataFrame(key | columns | {"pearson": pearson}))
    return pd.concat(tables)


def write_results(study):
    key = KEY | {"split": study.splits[0], "model": "neuroworld", "seed": 0, "modalities": "all"}
    key |= {"condition": "rollout"}
    steps, volumes, parcels = np.arange(1, 21), np.arange(40), by_parcel(key)
    viewing = {"subject": SUBJECT, "run": "1", "stimulus": next(iter(study.tables.stimuli))}
    tables = summaries({"neuroworld": 0.2, "ar": 0.1}, mismatch=0.1, share=0.1)
    ablations = parcels.query("condition == 'rollout' and modalities != 'all'")
    ablations = ablations.groupby("modalities")["pearson"].mean().rename("value").reset_index()
    ablations = pd.DataFrame(key | dict(ablations))
    tables["intervals"] = pd.concat([tables["intervals"], ablations])
    gains = {"alone_text": 0.02, "alone_audio": 0.05, "alone_video": 0.08}
    gains |= {name.replace("alone", "unique"): gain / 2 for name, gain in gains.items()}
    gains = pd.DataFrame(key | {"contrast": gains.keys(), "value": gains.values()})
    gains = gains.assign(low=gains["value"] - 0.015, high=gains["value"] + 0.015)
    tables["contrasts"] = pd.concat([tables["contrasts"], gains])
    tables = {name: table.assign(split=key["split"]) for name, table in tables.items()}
    columns = {
        "scores": key
        | {"model": ["neuroworld", "ar"], "value": [0.2, 0.1], "runs": 8, "runs_left_out": 0}
        | dict.fromkeys(["pool", "chance", "origin_only", "share_of_ceiling"], np.nan)
        | {"prefix_tr": 1, "inputs": "whole-run cleaning", "data": "simulated"},
        "by_run": key | viewing | {"group": "a", "volumes": [600, 640], "left_out": None},
        "summary": {"modalities": ["text+video"], "subjects": 4, "parcels": 1000}
        | {"train_hours": 0.5, "val_hours": 0.125, "test_hours": 0.25},
        "flagged": {name: [] for name in (*viewing, "problem", "value", "reason")},
        "repeats": {name: [] for name in REPEATS.split()},
        "by_step": key | {"step": steps, "pearson": 1 / (1 + steps)},
        "training": key
        | {
            "stage": "LDL",
            "kept": steps == 7,
            "detail": None,
            "epoch": steps,
            "train_loss": 1 / steps,
            "val_loss": 2 / steps,
            "effective_rank": 9.0,
        },
        "runs": viewing
        | {
            "volumes": [10, 30],
            "censored_share": [0.4, 0],
            "parcels_missing": 2,
            "mean_coverage": 0.9,
            "autocorrelation": 0.5,
        },
        "ceilings": {"id": IDS, "kind": "unavailable", "ceiling": np.nan, "reliability": np.nan},
        "lag": {
            "modality": "video",
            "delay_tr": steps,
            "delay_s": steps * 1.0,
            "pearson": -abs(steps - 5) / 50,
        },
        "traces": viewing
        | {
            "id": 1,
            "volume": volumes,
            "film_s": volumes / 10,
            "truth": np.sin(volumes),
            "forecast": 0.5 * np.sin(volumes),
            "step": volumes % 20 + 1,
        },
        "latent": {
            "kind": ["spectrum", "encoded", "rollout"] * 2,
            **dict.fromkeys(["component", "variance", "step", "pc1", "pc2"], range(6)),
        },
    }
    tables |= {name: pd.DataFrame(values) for name, values in columns.items()}
    tables |= {"by_parcel": parcels}
    tables["parcels"] = finish_table(named_parcels(IDS, schaefer_names(1000)), 1000)
    tables["parcel_tests"] = tests = parcel_tests(key)
    tests = tests.join(tables["parcels"].set_index("id")["network"], on="parcel")
    means = tests.groupby(["contrast", "network"])["value"].mean().reset_index().assign(**key)
    tables["network_gains"] = means.assign(low=means["value"] - 0.01, high=means["value"] + 0.01)
    for name, table in tables.items():
        write_tsv(figures.table_path(study, name), table)
    scalers = study.folder / f"samples/{study.splits[0]}/scalers.safetensors"
    subject = BoldScaler(("csf", "trans_x"), *[np.zeros(1)] * 3)
    video = FeatureScaler(np.zeros(1), np.zeros(1), np.zeros((2, 24, 16)))
    write_scalers(scalers, Scalers({"01": subject}, {"video": video}, (), ("past-only",)), {})
    write_manifest(study.folder / "atlas/files.json", {}, {})
    write_manifest(study.folder / "maps/files.json", {"score.dscalar.nii": study.folder}, {})
    for name, path in figures.report_settings([study])["studies"][0]["backbones"].items():
        write_manifest(path, {}, {"method": f"a tiny {name} model"})


def edit(study, name, change):
    """Replace a table by a function of it."""
    path = figures.table_path(study, name)
    write_tsv(path, change(read_tsv(path)))


def term_tables(study):
    return {name: study.config.results / f"literature/{name}.tsv" for name in ("maps", "profiles")}


def build_terms(study):
    decoding, sources = study.config.decoding, study.config.results / "literature/sources.json"
    if not decoding.table:
        write_sources(1000, sources, Job())
    thresholds = decoding.weight_threshold, decoding.min_z
    write_term_tables(1000, [sources], *thresholds, term_tables(study), decoding.table)


def build_table(study, figure):
    path, row = study.folder / f"figures/{figure}.tsv", figures.FIGURES[figure]
    names = "scores", "parcels", "contrasts", "parcel_tests", "network_gains", row.table
    inputs = {name: figures.table_path(study, name) for name in names}
    inputs["atlas"] = study.folder / "atlas/files.json"
    if row.built_in == figures.GAINS and figures.literature(study):
        inputs |= {f"term_{name}": file for name, file in term_tables(study).items()}
    settings = to_jsonable_python(figures.figure_settings(study, figure))
    figure_tables.write_tables({figure: row.built_in}, {figure: settings}, inputs, {figure: path})
    return read_tsv(path)


def draw(study, *names, suffixes=(".png",)):
    tables = [study.folder / f"figures/{name}.tsv" for name in names]
    files = study.folder / "atlas/files.json", study.folder / "parcels.tsv"
    write_figures(tables, *files, figures.atlas_place(study), study.splits[0], suffixes)


def build_page(*studies):
    results, captions = studies[0].config.results, {p.stem: p.read_text() for p in CAPTIONS}
    sources = {"summaries": "summary", "scores": "scores", "intervals": "intervals"}
    inputs = {key: [figures.table_path(s, name) for s in studies] for key, name in sources.items()}
    outputs = {
        f"table{n}_{e}": results / f"tables/table{n}.{e}"
        for n in "123"
        for e in ("tsv", "md", "tex")
    }
    write_tables({study.name: "simulated" for study in studies}, inputs, outputs)
    settings = to_jsonable_python(figures.report_settings(studies))
    write_page(
        settings, [outputs[f"table{n}_tsv"] for n in "123"], captions, results / "report.html"
    )
    return (results / "report.html").read_text()


def blank_figures(study):
    """The figures' true tables, with blank pictures, which take no time to draw."""
    for name, stem in figures.drawn(study).items():
        if name in ("strip", "adaptation"):
            write_tsv(stem.with_suffix(".tsv"), pd.DataFrame({"value": [0]}))
        else:
            build_table(study, name)
        Image.new("RGB", (4, 4)).save(stem.with_suffix(".png"), dpi=(4, 4))
