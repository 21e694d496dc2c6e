"""Which figures a study supports, what each is made from, and what the report is told."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from neuroworld.errors import InputError
from neuroworld.fmri.schaefer import FSLR_SIZES, schaefer_size_in_name
from neuroworld.fmri.spaces import DENSE_VERTICES, MESHES, named_space
from neuroworld.jobs.project import Study
from neuroworld.models.catalogue import MODELS
from neuroworld.stimuli.settings import PLAIN


@dataclass(frozen=True)
class Figure:
    """The function of the figure's name builds its table in one module, and draws it in another."""

    table: str  # what it is built from, beside `scores` and `parcels`
    needs: tuple[str, ...] = ()  # keys of `_lacking`
    built_in: str = "interpretation.figure_tables"


SURFACE_ENDINGS = (".annot", ".gii", ".dlabel.nii", ".dscalar.nii")
GAINS = "interpretation.gains"
FIGURES = {  # in the order of the report
    "steps": Figure("by_step"),
    "cortex": Figure("by_parcel", ("atlas",)),
    "movie_share": Figure("by_parcel", ("atlas", "stimulus", "sight", "control")),
    "modalities": Figure("intervals", ("stimulus", "sight", "ablation")),
    "backbones": Figure("contrasts", ("extra", "sight", "ablation"), "interpretation.ranking"),
    "conditions": Figure("by_parcel"),
    "alignment_gain": Figure("by_parcel", ("atlas", "stimulus", "sight"), GAINS),
    "multimodal_gain": Figure("by_parcel", ("atlas", "several", "sight", "ablation"), GAINS),
    "mosaic": Figure("by_parcel", ("atlas", "several", "sight", "ablation")),
    "traces": Figure("traces"),
    "training": Figure("training", ("epochs",)),
    "latent": Figure("latent", ("latent",)),
    "strip": Figure("traces", ("media",), "interpretation.filmstrip"),
    "lag": Figure("lag", ("stimulus",)),
    "adaptation": Figure("", ("folds",)),  # its table is written by the rule `join_left_out`
}
REPORTED = (
    *("scores", "by_run", "intervals", "differences", "movie_share", "contrasts", "parcel_tests"),
    *("training", "audit", "repeats", "parcels", "summary", "runs", "flagged", "ceilings"),
)


def left_out(study: Study) -> dict[str, str]:
    """The figures that a study cannot support, each with the reason."""
    lacking = _lacking(study)
    reasons = {name: [lacking[n] for n in f.needs if n in lacking] for name, f in FIGURES.items()}
    return {name: why[0] for name, why in reasons.items() if why}


def drawn(study: Study) -> dict[str, Path]:
    """The path, without a suffix, of each figure that the study supports."""
    absent = left_out(study)
    return {name: study.folder / "figures" / name for name in FIGURES if name not in absent}


def _lacking(study: Study) -> dict[str, str]:
    config, tables, model = study.config, study.tables, study.config.interpreted
    not_ablated = f"{model} was not retrained on fewer modalities; add it to `ablate`"
    checks = {
        "atlas": (
            has_atlas(study),
            "the parcels have no surface or volume to be drawn on; name the atlas that the arrays "
            "came from in `parcellation.atlas`",
        ),
        "stimulus": (tables.modalities, "no modality of the stimulus is in use"),
        "several": (len(tables.modalities) > 1, "fewer than two modalities are in use"),
        "extra": (
            len(tables.modalities) > 1 and config.features.extra.keys() & study.backbones,
            "no further backbone is compared; name some in `features.extra`",
        ),
        "sight": (MODELS[model].sees_stimulus, f"{model} never sees the stimulus; set `interpret`"),
        "ablation": (model in config.ablated, not_ablated),
        "control": (_control(study), not_ablated),
        "epochs": (
            not all(MODELS[name].closed_form for name in config.models),
            "no model is trained by epochs",
        ),
        "latent": (MODELS[model].two_stage, f"{model} rolls out no latent state"),
        "media": (
            any(s.video or s.audio for s in tables.stimuli.values()),
            "there are no movie files",
        ),
        "folds": (study.folds, "there is only one subject, so none can be left out"),
    }
    return {need: reason for need, (present, reason) in checks.items() if not present}


def _control(study: Study) -> dict[str, str] | None:
    """How the scores of the interpreted model with no stimulus are keyed."""
    model = study.config.interpreted
    if "none" in study.subsets(model):
        return {"modalities": "none"}
    return {"model": "ar"} if model == "arx" and "ar" in study.config.models else None


def _schaefer_size(study: Study) -> int | None:
    files = study.atlas.files
    return schaefer_size_in_name(files[0]) if files else study.atlas.schaefer_size


def atlas_size(study: Study) -> int | None:
    """The size of the study's Schaefer atlas, when its labels on fs_LR are built in."""
    return size if (size := _schaefer_size(study)) in FSLR_SIZES else None


def has_atlas(study: Study) -> bool:
    return bool(study.atlas.files or study.atlas.schaefer_size)


def in_mni(study: Study) -> bool:
    """Whether the atlas is Schaefer's, on a standard mesh, or a volume that is named as MNI."""
    files = study.atlas.files
    if not files or atlas_size(study):
        return has_atlas(study)
    if files[0].name.endswith(SURFACE_ENDINGS):
        return _on_standard_mesh(files)
    named = [named_space(files[0], study.settings.parcellation.atlas_space)]
    named += [named_space(scan.bold[0], scan.space) for scan in study.images]
    return next(filter(None, named), "").upper().startswith("MNI")


@cache
def _on_standard_mesh(files: tuple[Path, ...]) -> bool:
    from neuroworld.fmri.atlas import read_atlas  # too slow to import for every study

    sizes = [*MESHES.values(), *[DENSE_VERTICES] * (files[0].suffix == ".annot")]
    with suppress(InputError):  # which `check` reports
        return read_atlas(files).mesh in [(), *((size, size) for size in sizes)]
    return False


def atlas_place(study: Study) -> dict[str, Any]:
    """What drawing the atlas needs beside its files."""
    return {"in_mni": in_mni(study), "mesh": study.settings.parcellation.mesh or ()}


def literature(study: Study) -> str | None:
    """What the study's gain maps are decoded with: `supplied`, `simulated` or `neurosynth`."""
    if not study.config.decoding.enabled or "alignment_gain" in left_out(study):
        return None
    if not in_mni(study):
        return None
    if study.config.decoding.table:
        return "supplied"
    return "simulated" if study.tables.simulated else "neurosynth"


def table_path(study: Study, name: str) -> Path:
    """Where the workflow writes one of a study's tables; quality is that of the first split."""
    folders = {
        "": ("scores", "parcels"),
        "diagnostics": ("traces", "latent"),
        f"quality/{study.splits[0]}": ("lag", "runs", "flagged", "ceilings", "summary"),
    }
    folder = next((folder for folder, names in folders.items() if name in names), "scores")
    return study.folder / folder / f"{name}.tsv"


def figure_settings(study: Study, figure: str) -> dict[str, Any]:
    config, needs = study.config, FIGURES[figure].needs
    values: dict[str, Any] = {
        "model": config.interpreted,
        "split": study.splits[0],
        "horizon": config.horizons[0],
        "data": study.data,
        "modalities": sorted(study.tables.modalities),
        "control": _control(study),
        "lag_tr": study.lag_tr,
        "atlas_size": atlas_size(study) if "atlas" in needs else None,
        "stimuli": study.tables.stimuli if "media" in needs else None,
    }
    if "extra" in needs:
        values["sources"] = {n: _source(config.features.backbones[n]) for n in study.backbones}
    if FIGURES[figure].built_in == GAINS:
        values["literature"] = literature(study)
        values["spin_test"] = config.decoding.model_dump(include={"spins", "fdr", "seed"})
    return values


def _source(backbone: Any) -> str:
    depths = f", depth {backbone.layers[0]:g} to {backbone.layers[-1]:g}"
    return Path(backbone.checkpoint).name + depths * (backbone.checkpoint not in PLAIN)


def map_files(study: Study) -> list[Path]:
    """The manifest of the exported maps, if the atlas has a space."""
    return [study.folder / "maps/files.json"] if has_atlas(study) else []


def report_settings(studies: list[Study]) -> dict[str, Any]:
    config = studies[0].config
    used = {model: config.model_settings.of(model) for model in config.models}
    return {
        "config": config.model_dump(exclude={"compute"}) | {"model_settings": used},
        "interpreted": config.interpreted,
        "ablated": [m for m in config.ablated if any(s.subsets(m) != ["all"] for s in studies)],
        "min_weight": config.decoding.weight_threshold,
        "studies": list(map(_reported, studies)),
    }


def _reported(study: Study) -> dict[str, Any]:
    config, tables = study.config, study.tables
    unasked = {"adaptation": not config.leave_out, "backbones": not config.features.extra}
    folder, files, preset = study.folder, study.atlas.files, config.features.preset
    affected = study.backbones if preset == "laptop" else {"video"} & set(study.backbones)
    return {
        "name": study.name,
        "simulated": tables.simulated,
        "notes": tables.notes,
        "subjects": len(study.subjects),
        "viewings": len(tables.viewings),
        "stimuli": len(tables.stimuli),
        "tr_s": study.tr_s,
        "lag_tr": study.lag_tr,
        "splits": study.splits,
        "modalities": tables.modalities,
        "blind": [m for m in config.models if not (tables.modalities and MODELS[m].sees_stimulus)],
        "folds": len(study.folds_of("cv")),
        "backbones": {
            name: folder / f"features/{name}/batch-{min(study.batches[name])}.json"
            for name in study.backbones
        },
        "preset": preset if affected and preset != "paper" else None,
        "motion_limits": study.settings.parcellation.motion_limits,
        "without_confounds": sum(not viewing.scan.confounds for viewing in tables.viewings),
        "series": [folder / f"bold/{subject}.json" for subject in study.subjects],
        "images": bool(study.images),
        "scalers": study.folder / f"samples/{study.splits[0]}/scalers.safetensors",
        "schaefer_size": _schaefer_size(study),
        "atlas_files": [file.name for file in files],
        "maps": map_files(study),
        "place": atlas_place(study),
        "folder": study.folder,
        "literature": literature(study),
        "tables": {name: table_path(study, name) for name in REPORTED},
        "figures": drawn(study),
        "left_out": {name: why for name, why in left_out(study).items() if not unasked.get(name)},
    }
