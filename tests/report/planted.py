"""Score tables with planted answers, and the rules' functions called on them."""

from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.scalers import Scalers, write_scalers
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.config import Config
from neuroworld.fmri.parcels import finish_table, named_parcels
from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.interpretation.figure_tables import write_table
from neuroworld.interpretation.term_maps import write_term_tables
from neuroworld.jobs import figures
from neuroworld.jobs.check import open_studies
from neuroworld.report.draw import write_figures
from neuroworld.report.page import write_page
from neuroworld.settings import Job
from neuroworld.simulation.brain import ABSENT, planted_parcels
from neuroworld.simulation.literature import write_sources

CAPTIONS = sorted((Path(__file__).parents[2] / "workflow/report").glob("*.rst"))
IDS = np.arange(1, 1001)
KEY = {"split": "given", "horizon": 20, "metric": "pearson"}
SUBJECT = "<script>alert('$x^$')</script>"


def simulated_study(folder, dataset=(), **config):
    datasets = {"demo": {"layout": "simulated", **dict(dataset)}}
    defaults = {"results": folder, "datasets": datasets, "models": ["neuroworld", "ar"]}
    return open_studies(Config(**defaults | config))[0]


def summaries(scores, *, mismatch, share, margin=0.01):
    """`intervals`, `differences` and `movie_share` for models' scores; the first is ablated."""

    def rows(*values):
        table = pd.DataFrame(values).assign(**KEY)
        return table.assign(low=table["value"] - margin, high=table["value"] + margin)

    first = next(iter(scores))
    intervals = rows(
        *({"model": m, "condition": "rollout", "value": value} for m, value in scores.items()),
        {"model": first, "condition": "mismatch", "value": mismatch},
    )
    pairs = list(permutations(scores, 2)) or [(first, first)]
    return {
        "intervals": intervals.assign(modalities="all", resampled="subjects and stimuli"),
        "differences": rows(
            *({"model": a, "other": b, "value": scores[a] - scores[b]} for a, b in pairs)
        ),
        "movie_share": rows({"model": first, "control": "none", "value": share}),
    }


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
    tables = {name: table.assign(split=key["split"]) for name, table in tables.items()}
    columns = {
        "scores": key | {"value": [0.2], "inputs": "whole-run cleaning", "data": "simulated"},
        "by_run": key | viewing | {"left_out": [None, "too few usable volumes"]},
        "by_step": key | {"step": steps, "pearson": 1 / (1 + steps)},
        "training": key
        | {
            "stage": "ldl",
            "epoch": steps,
            "train_loss": 1 / steps,
            "val_loss": 2 / steps,
            "effective_rank": 9.0,
        },
        "audit": key | {"check": ["later stimulus"], "largest_change": 0.0, "passed": True},
        "runs": viewing
        | {
            "volumes": [10, 30],
            "censored_share": [0.4, 0],
            "parcels_missing": 2,
            "mean_coverage": 0.9,
            "autocorrelation": 0.5,
        },
        "ceilings": {"id": IDS, "kind": "unavailable", "ceiling": np.nan, "bounds": "n/a"},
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
    for name, table in tables.items():
        write_tsv(figures.table_path(study, name), table)
    scalers = study.folder / f"samples/{study.splits[0]}/scalers.safetensors"
    write_scalers(scalers, Scalers({}, {}, (), ("whole-run",)), {})
    write_manifest(study.folder / "atlas/files.json", {}, {})
    for path in paper_tables(study):
        write_tsv(Path(path), pd.DataFrame({"<b>data set</b>": [SUBJECT], "hours": [0.5]}))


def paper_tables(study):
    return [study.config.results / f"tables/table{number}.tsv" for number in (1, 2, 3)]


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
    inputs = {name: figures.table_path(study, name) for name in ("scores", "parcels", row.table)}
    if row.built_in == figures.GAINS:
        inputs |= {f"term_{name}": file for name, file in term_tables(study).items()}
    settings = to_jsonable_python(figures.figure_settings(study, figure))
    write_table(figure, row.built_in, settings, inputs, path)
    return read_tsv(path)


def draw(study, *names, suffixes=(".png",)):
    tables = [study.folder / f"figures/{name}.tsv" for name in names]
    files = study.folder / "atlas/files.json", study.folder / "parcels.tsv"
    write_figures(tables, *files, figures.atlas_place(study), study.splits[0], suffixes)


def build_page(study):
    path, captions = study.config.results / "report.html", {p.stem: p.read_text() for p in CAPTIONS}
    settings = to_jsonable_python(figures.report_settings([study]))
    write_page(settings, paper_tables(study), captions, path)
    return path.read_text()
