"""Score tables with planted answers, and the stages run on them as the rules would run them."""

from importlib import import_module
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from neuroworld.plan import interpret, report
from neuroworld.plan.project import open_project
from neuroworld.stages.job import Job
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.config import Config
from neuroworld.fmri.parcels import finish_table, named_parcels
from neuroworld.fmri.schaefer import schaefer_names
from neuroworld.simulation.brain import ABSENT, planted_parcels

CAPTIONS = sorted((Path(__file__).parents[2] / "workflow/report").glob("*.rst"))
IDS = np.arange(1, 1001)
KEY = {"split": "given", "horizon": 20, "metric": "pearson"}
SUBJECT = "<script>alert('$x^$')</script>"


def simulated_project(folder, dataset=(), **config):
    datasets = {"demo": {"layout": "simulated", **dict(dataset)}}
    defaults = {"results": folder, "datasets": datasets, "models": ["neuroworld", "ar"]}
    return open_project(Config(**defaults | config))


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


def write_results(project):
    study = project.studies["demo"]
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
        write_tsv(Path(interpret.table_path(study, name)), table)
    for path in report.page_inputs(project)["tables"]:
        write_tsv(Path(path), pd.DataFrame({"<b>data set</b>": [SUBJECT], "hours": [0.5]}))


def run(recipe, inputs, **outputs):
    inputs = {name: [Path(p) for p in np.atleast_1d(paths)] for name, paths in inputs.items()}
    job = Job(to_jsonable_python(recipe.settings), "", inputs, outputs)
    import_module(f"neuroworld.stages.{recipe.stage}").run(job)


def build_terms(project, kind):
    sources = interpret.sources(project, kind, "1000")
    if kind == "simulated":
        run(interpret.simulated_literature(project, "1000"), {}, sources=Path(sources[0]))
    wanted = interpret.figure_inputs(project, "demo", "alignment_gain")
    outputs = {name: Path(wanted[f"term_{name}"]) for name in ("maps", "profiles")}
    run(interpret.term_tables(project, kind, "1000"), {"sources": sources}, **outputs)


def build_table(project, figure):
    path = project.studies["demo"].folder / f"figures/{figure}.tsv"
    inputs = interpret.figure_inputs(project, "demo", figure)
    run(interpret.figure_table(project, "demo", figure), inputs, table=path)
    return read_tsv(path)


def draw(project, figure, suffixes=("png",)):
    stem = project.studies["demo"].folder / "figures" / figure
    outputs = {suffix: stem.with_suffix(f".{suffix}") for suffix in suffixes}
    run(report.drawing(project, "demo", figure), {"table": f"{stem}.tsv"}, **outputs)


def build_page(project):
    path = project.config.results / "report.html"
    run(report.page(project), report.page_inputs(project) | {"captions": CAPTIONS}, page=path)
    return path.read_text()
