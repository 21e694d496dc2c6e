"""The report: one offline page, in which every name from a user's files is escaped."""

import base64
import io
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.store import write_text
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.report import findings, methods, viewer
from neuroworld.report.brain import read_brain
from neuroworld.report.tables import QUOTED
from neuroworld.samples.split import GAP_S

LIBRARIES = "neuroworld snakemake torch transformers nibabel nilearn nimare neuromaps matplotlib"
IMAGE_PX = 1800
CSS_PX_PER_INCH = 125  # so that type is the same size in every figure
WORDS = {  # for the tables' columns, where their own names do not say it
    "dataset": "Data set",
    "r": "r",
    "person_hours": "Hours of fMRI",
    "train_hours": "Training hours",
    "val_hours": "Validation hours",
    "tr_s": "Seconds per volume (TR)",
    "lag_tr": "Lag, in volumes",
    "origin_only": "Origin alone",
    "runs": "Test runs",
    "source_stimulus": "Repeats",
    "start_s": "From, s",
    "end_s": "To, s",
    "source_start_s": "At, s",
}
SHOWN = "dataset split horizon model Pearson r Cls@Top10 origin_only pool share_of_ceiling runs"
REPEATS = "split stimulus scan start_s end_s source_stimulus source_scan source_start_s"


def render(settings: Mapping[str, Any], tables: list[Path], captions: dict[str, str]) -> str:
    """`settings` is from `jobs.figures.report_settings`."""
    environment = Environment(
        loader=PackageLoader("neuroworld.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "code": _code}
    horizon, shown = settings["config"]["horizons"][0], settings["interpreted"]
    meshes: dict[str, str] = {}
    studies = [_study(study, horizon, shown, meshes) for study in settings["studies"]]
    datasets, *scores = map(read_tsv, tables)
    return environment.get_template("page.html").render(
        {**settings, "studies": studies, "horizon": horizon, "meshes": meshes, "gap_s": GAP_S},
        tables=[_by_column(datasets), *map(_ranked, scores)],
        captions={name: text.split("**")[1:] for name, text in captions.items()},
        versions={name: version(name) for name in LIBRARIES.split()},
        config_text=yaml.safe_dump(settings["config"], sort_keys=False, allow_unicode=True),
    )


def _study(
    study: Mapping[str, Any], horizon: int, shown: str, meshes: dict[str, str]
) -> dict[str, Any]:
    folder, paths = Path(study["folder"]), {n: Path(path) for n, path in study["tables"].items()}
    tables = {name: read_tsv(path) for name, path in paths.items()}
    figures = {name: read_tsv(Path(f"{stem}.tsv")) for name, stem in study["figures"].items()}
    if "training" in figures and not figures["training"]["epoch"].any():
        del figures["training"]  # every fit was in closed form
    surface = read_brain(folder / "atlas/files.json", paths["parcels"], **study["place"]).surface
    gain = figures.get("alignment_gain")
    tests = findings.where(tables["parcel_tests"], split=study["splits"][0])
    return {
        **study,
        "address": folder.name,
        "tables": {n: str(p.relative_to(folder.parent).with_suffix("")) for n, p in paths.items()},
        "findings": {
            split: findings.find(tables, split, horizon, study["blind"], shown)
            for split in study["splits"]
        },
        "methods": methods.facts(study, tables),
        "not_past_only": [why for why in tables["scores"]["inputs"].unique() if why != "past-only"],
        "passing": findings.passing(tests, tables["parcels"]),
        "untested": " ".join(tests["note"].dropna()[:1]),
        "maps": list(read_manifests(map(Path, study["maps"]))),
        "pictures": {name: _picture(Path(f"{study['figures'][name]}.png")) for name in figures},
        "viewer": viewer.maps(figures, surface, meshes) if surface else None,
        "terms": gain[gain["kind"] == "term"].to_dict("records") if gain is not None else [],
        "bad_runs": findings.bad_runs(tables["flagged"], tables["by_run"], horizon),
        "by_subject": findings.by_subject(tables["runs"]),
        "ceilings": tables["ceilings"],
        "audit": findings.audit(tables["audit"]),
        "repeats": _in_words(tables["repeats"][REPEATS.split()].round(1).drop_duplicates()),
    }


def _in_words(table: pd.DataFrame) -> pd.DataFrame:
    spaced = {name: name[0].upper() + name[1:].replace("_", " ") for name in table}
    return table.rename(columns=spaced | WORDS)


def _by_column(table: pd.DataFrame) -> pd.DataFrame:
    """Turned on its side, since data sets are few and their properties many."""
    table = table.set_index("dataset").replace({"modalities": {r"\+": ", "}}, regex=True)
    turned = _in_words(table.round(2).dropna(axis=1, how="all")).T
    text = turned.map(lambda v: f"{v:g}" if isinstance(v, float) else v, "ignore")
    return text.reset_index(names="")


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Table 2 or 3 as text, with the highest of our scores in bold and no key that is constant."""
    keys = ["dataset", "split", "horizon"]
    bounds = {"Pearson": "value", "Pearson low": "low", "Pearson high": "high"}
    text = table.assign(Pearson=findings.estimates(table.rename(columns=bounds))).astype(object)
    ours = table[table["data"] != QUOTED]
    for metric in ("Pearson", "r", "Cls@Top10"):
        for row in ours.index[ours[metric] == ours.groupby(keys)[metric].transform("max")]:
            text.loc[row, metric] = Markup("<b>{}</b>").format(_cell(text.loc[row, metric]))
    constant = [key for key in keys if table[key].nunique() == 1]
    return _in_words(text[SHOWN.split()].drop(columns=constant))


def _picture(path: Path) -> dict[str, Any]:
    with Image.open(path) as picture:
        width_px = round(picture.width / picture.info["dpi"][0] * CSS_PX_PER_INCH)
        picture.thumbnail((IMAGE_PX, 2 * IMAGE_PX))
        picture.convert("RGB").save(buffer := io.BytesIO(), "WEBP", quality=88)
    return {"webp": base64.b64encode(buffer.getvalue()).decode(), "width_px": width_px}


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:.3f}".replace("-", "−")
    return value if isinstance(value, Markup) else str(value)


def _code(text: str) -> Markup:
    """Escape a sentence, and set what it has in backticks as code."""
    parts = enumerate(re.sub(r"(?<=\d,) (?=\S+])", "\N{NO-BREAK SPACE}", text).split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in parts
    )


def write_page(
    settings: dict[str, Any], tables: list[Path], captions: dict[str, str], page: Path
) -> None:
    write_text(page, render(settings, tables, captions))
