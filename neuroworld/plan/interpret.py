"""Recipes of the literature jobs and of the figures' tables, and which figures a study supports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroworld.fmri.schaefer import schaefer_size_in_name
from neuroworld.fmri.stamps import stamps
from neuroworld.fmri.surface import FSLR_SIZES
from neuroworld.interpretation.settings import Decoding
from neuroworld.plan import fits, fmri
from neuroworld.plan.project import Project, Study
from neuroworld.plan.recipe import Recipe


@dataclass(frozen=True)
class Figure:
    tables: tuple[str, ...]  # what it is built from, beside `scores` and `parcels`
    needs: tuple[str, ...] = ()  # keys of `_lacking`
    builders: str = "interpretation.score_tables"  # the module whose function of its name builds it


GAINS = "interpretation.gains"
FIGURES = {  # in the order of the report
    "steps": Figure(("by_step",)),
    "cortex": Figure(("by_parcel",), ("surface",)),
    "movie_share": Figure(("by_parcel",), ("surface", "stimulus", "sight", "control")),
    "modalities": Figure(("intervals",), ("stimulus", "sight", "ablation")),
    "conditions": Figure(("by_parcel",)),
    "alignment_gain": Figure(("by_parcel",), ("surface", "stimulus", "sight"), GAINS),
    "multimodal_gain": Figure(("by_parcel",), ("surface", "several", "sight", "ablation"), GAINS),
    "mosaic": Figure(("by_parcel",), ("surface", "several", "sight", "ablation")),
    "traces": Figure(("traces",)),
    "training": Figure(("training",), ("epochs",)),
    "latent": Figure(("latent",), ("latent",)),
    "strip": Figure(("traces",), ("media",), "interpretation.strip"),
    "lag": Figure(("lag",), ("stimulus",)),
}


def left_out(project: Project, dataset: str) -> dict[str, str]:
    """The figures that a study cannot support, each with the reason."""
    lacking = _lacking(project, dataset)
    reasons = {name: [lacking[n] for n in f.needs if n in lacking] for name, f in FIGURES.items()}
    return {name: why[0] for name, why in reasons.items() if why}


def _lacking(project: Project, dataset: str) -> dict[str, str]:
    config, tables = project.config, project.studies[dataset].tables
    model = config.interpreted
    not_ablated = f"{model} was not retrained on fewer modalities; add it to `ablate`"
    checks = {
        "surface": (
            atlas_size(project, dataset),
            "the parcels have no surface; brain maps need Schaefer's atlas at "
            f"{', '.join(map(str, FSLR_SIZES))} parcels, named in `parcellation.atlas`",
        ),
        "stimulus": (tables.modalities, "no modality of the stimulus is in use"),
        "several": (len(tables.modalities) > 1, "fewer than two modalities are in use"),
        "sight": (
            model not in fits.STIMULUS_BLIND,
            f"{model} never sees the stimulus; set `interpret`",
        ),
        "ablation": (model in config.ablated, not_ablated),
        "control": (_control(project, dataset), not_ablated),
        "epochs": (set(config.models) - set(fits.UNSEEDED), "no model is trained by epochs"),
        "latent": (model in fits.WORLD_MODELS, f"{model} rolls out no latent state"),
        "media": (
            any(s.video or s.audio for s in tables.stimuli.values()),
            "there are no movie files",
        ),
    }
    return {need: reason for need, (present, reason) in checks.items() if not present}


def _control(project: Project, dataset: str) -> dict[str, str] | None:
    """How the scores of the interpreted model with no stimulus are keyed."""
    model = project.config.interpreted
    if "none" in fits.subsets(project, dataset, model):
        return {"modalities": "none"}
    return {"model": "ar"} if model == "arx" and "ar" in project.config.models else None


def atlas_size(project: Project, dataset: str) -> int | None:
    """The size of the study's Schaefer atlas, when there is a surface to draw it on."""
    atlas = fmri.atlas(project, dataset).settings
    own = atlas["atlas_files"]
    size = schaefer_size_in_name(own[0]) if own else atlas["schaefer_size"]
    return size if size in FSLR_SIZES else None


def literature_kind(project: Project, dataset: str) -> str | None:
    """What the study's gain maps are decoded with: `supplied`, `simulated` or `neurosynth`."""
    decoding = project.config.decoding
    if (
        not decoding.enabled
        or {"alignment_gain", "multimodal_gain"} <= left_out(project, dataset).keys()
    ):
        return None
    if decoding.table:
        return "supplied"
    return "simulated" if project.studies[dataset].tables.simulated else "neurosynth"


def _literature_folder(project: Project, kind: str, parcels: int | str | None) -> Path:
    """Outside every data set's folder: studies that share an atlas share its term tables."""
    return project.config.results / "literature" / f"{kind}-{parcels}"


def downloads(project: Project) -> list[str]:
    decoded = [d for d in project.studies if literature_kind(project, d) == "neurosynth"]
    sizes = {atlas_size(project, dataset) for dataset in decoded}
    return sorted(path for size in sizes for path in sources(project, "neurosynth", str(size)))


def sources(project: Project, kind: str, parcels: str) -> list[str]:
    folder = _literature_folder(project, kind, parcels)
    return [] if kind == "supplied" else [f"{folder}/sources.json"]


def neurosynth(project: Project, parcels: str) -> Recipe:
    decoding = project.config.decoding
    folder = decoding.neurosynth
    values = {
        "parcels": int(parcels),
        "vocabulary": decoding.vocabulary,
        "default_terms": decoding.vocabulary == "terms" and not decoding.terms,
        "neurosynth": folder,
        "stamps": stamps(sorted(folder.glob("data-neurosynth_*"))) if folder else None,
    }
    return Recipe("fetch_literature", values)


def simulated_literature(project: Project, parcels: str) -> Recipe:
    return Recipe("simulate_literature", {"parcels": int(parcels)})


def term_tables(project: Project, kind: str, parcels: str) -> Recipe:
    """Nothing here names a data set or a model, so retraining never rebuilds them."""
    decoding = project.config.decoding
    values: dict[str, Any] = {"parcels": int(parcels), "min_z": decoding.min_z}
    if kind == "simulated":
        values["min_weight"] = Decoding().weight_threshold
    else:
        files = {"table": decoding.table, "terms": decoding.terms}
        values |= {
            "min_weight": decoding.weight_threshold,
            "stamps": stamps(files.values()),
            **files,
        }
    return Recipe("term_tables", values)


def table_path(study: Study, name: str) -> str:
    """Where the workflow writes one of a study's tables; quality is that of the first split."""
    folders = {
        "": ("scores", "parcels"),
        "diagnostics": ("traces", "latent"),
        f"quality/{study.splits[0]}": ("lag", "runs", "ceilings"),
    }
    folder = next((folder for folder, names in folders.items() if name in names), "scores")
    return str(study.folder / folder / f"{name}.tsv")


def figure_inputs(project: Project, dataset: str, figure: str) -> dict[str, str]:
    names = ("scores", "parcels", *FIGURES[figure].tables)
    inputs = {name: table_path(project.studies[dataset], name) for name in names}
    if FIGURES[figure].builders == GAINS and (kind := literature_kind(project, dataset)):
        folder = _literature_folder(project, kind, atlas_size(project, dataset))
        inputs |= {name: f"{folder}/{name}.tsv" for name in ("term_maps", "term_profiles")}
    return inputs


def figure_table(project: Project, dataset: str, figure: str) -> Recipe:
    config, study, spec = project.config, project.studies[dataset], FIGURES[figure]
    values: dict[str, Any] = {
        "figure": figure,
        "builders": spec.builders,
        "model": config.interpreted,
        "split": study.splits[0],
        "horizon": config.horizons[0],
        "data": "simulated" if study.tables.simulated else "real",
        "modalities": sorted(study.tables.modalities),
        "control": _control(project, dataset),
        "lag_tr": study.lag_tr,
    }
    if "surface" in spec.needs:
        values["atlas_size"] = atlas_size(project, dataset)
    if spec.builders == GAINS:
        values["literature"] = literature_kind(project, dataset)
        values["spin_test"] = config.decoding.model_dump(include={"spins", "fdr", "seed"})
    if "media" in spec.needs:
        values["stimuli"] = study.tables.stimuli
    return Recipe("figure_table", values, (spec.builders,))
