"""The report: one offline page, in which every name from a user's files is escaped."""

import base64
import io
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from neuroworld.artefacts.scalers import read_scalers
from neuroworld.artefacts.store import write_text
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.report import findings, viewer
from neuroworld.report.brain import read_brain

LIBRARIES = "neuroworld snakemake torch transformers nibabel nilearn nimare neuromaps matplotlib"
CONTEXT = "dataset split prefix_tr seeds pool chance runs runs_left_out inputs data"
IMAGE_PX = 1800
CSS_PX_PER_INCH = 125  # so that type is the same size in every figure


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
    horizon = settings["config"]["horizons"][0]
    meshes: dict[str, str] = {}
    studies = [_study(study, horizon, meshes) for study in settings["studies"]]
    datasets, *scores = map(read_tsv, tables)
    return environment.get_template("page.html").render(
        {**settings, "studies": studies},
        tables=[(_by_column(datasets), {}), *map(_narrowed, scores)],
        captions={name: text.split("**")[1:] for name, text in captions.items()},
        meshes=meshes,
        versions={name: version(name) for name in LIBRARIES.split()},
        config_text=yaml.safe_dump(settings["config"], sort_keys=False, allow_unicode=True),
    )


def _study(study: Mapping[str, Any], horizon: int, meshes: dict[str, str]) -> dict[str, Any]:
    folder = Path(study["folder"])
    brain = read_brain(folder / "atlas/files.json", folder / "parcels.tsv", **study["place"])
    tables = {name: read_tsv(Path(path)) for name, path in study["tables"].items()}
    figures = {name: read_tsv(Path(f"{stem}.tsv")) for name, stem in study["figures"].items()}
    gain = figures.get("alignment_gain")
    return {
        **study,
        "findings": {
            split: findings.find(tables, split, horizon, study["blind"])
            for split in study["splits"]
        },
        "not_past_only": [why for why in tables["scores"]["inputs"].unique() if why != "past-only"],
        "resampled": tables["intervals"]["resampled"].dropna().unique().tolist(),
        "pictures": {name: _picture(Path(f"{s}.png")) for name, s in study["figures"].items()},
        "viewer": viewer.maps(figures, brain.surface, meshes) if brain.surface else None,
        "terms": gain[gain["kind"] == "term"].to_dict("records") if gain is not None else [],
        "by_subject": findings.by_subject(tables["runs"]),
        "cleaning": read_scalers(Path(study["scalers"])).cleaning_modes,
        "unscored": findings.unscored(tables["by_run"], horizon),
        "ceilings": findings.ceilings(tables["ceilings"]),
        "audit": findings.audit(tables["audit"]),
    }


def _by_column(table: pd.DataFrame) -> pd.DataFrame:
    """Turned on its side, since data sets are few and their properties many."""
    turned = table.set_index(table.columns[0]).T.rename({"tr_s": "TR, s", "lag_tr": "lag, TR"})
    return turned.rename(lambda name: name.replace("_", " ")).rename_axis("").reset_index()


def _narrowed(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table without the context that all its rows share, and that context."""
    shared = [c for c in CONTEXT.split() if c in table and table[c].nunique(dropna=False) == 1]
    varying = table.drop(columns=shared).rename(columns=lambda name: name.replace("_", " "))
    return varying, dict(table[shared].iloc[0].dropna())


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
        return f"{value:.0f}" if value.is_integer() else f"{value:.3f}"
    return str(value)


def _code(text: str) -> Markup:
    """Escape a sentence, and set what it has in backticks as code."""
    parts = enumerate(text.split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in parts
    )


def write_page(
    settings: dict[str, Any], tables: list[Path], captions: dict[str, str], page: Path
) -> None:
    write_text(page, render(settings, tables, captions))
