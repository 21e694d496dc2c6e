# The paths of the results, and the functions that give each job its inputs and arguments.

from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.series import ALL_ARRAYS
from neuroworld.config import Decoding
from neuroworld.interpretation.terms import v7_files
from neuroworld.jobs.check import inputs_digest
from neuroworld.stimuli.settings import PLAIN, backbone_modules

DATASET = str(CONFIG.results / "{dataset}")
LOGS = str(CONFIG.results / "logs")
PREPARED = f"{DATASET}/source/prepared.json"
PARCELS = f"{DATASET}/parcels.tsv"
ATLAS = f"{DATASET}/atlas/files.json"
SERIES = f"{DATASET}/bold/{{subject}}.json"
ARRAY_SERIES = f"{DATASET}/bold/{ALL_ARRAYS}"
FEATURES = f"{DATASET}/features/{{modality}}/batch-{{batch}}.json"
TRAIN, VAL, TEST, SCALERS = (
    f"{DATASET}/samples/{{split}}/{name}.safetensors"
    for name in ("train", "val", "test", "scalers")
)
REPEATS = f"{DATASET}/samples/{{split}}/repeats.tsv"
FIT = "{split}/{model}/{modalities}/{seed}"
MODEL = f"{DATASET}/models/{FIT}"
SCORES = f"{DATASET}/scores.tsv"


def user_files(files):
    """An input function for a study's own files. Those of a generated study come from `prepare`."""
    return lambda w: [PREPARED.format(**w)] if study(w).tables.generated else plain(files(w))


def plain(paths):
    """Snakemake would read braces as wildcards, so the recipe alone follows a path with them."""
    return [str(path) for path in paths if not set("{}") & set(str(path))]


def series_of(study):
    imaged = [subject for subject in study.subjects if subject not in study.arrays]
    together = [ARRAY_SERIES.format(dataset=study.folder.name)] if study.arrays else []
    return expand(SERIES, dataset=study.folder.name, subject=imaged) + together


def features_of(study):
    return [
        FEATURES.format(dataset=study.folder.name, modality=modality, batch=batch)
        for modality, batches in study.batches.items()
        for batch in sorted(batches)
    ]


def model_code(wildcards):
    return [MODELS[wildcards.model].module]


def tables(pattern, *names):
    """Named outputs, from a path pattern with a `{table}` in it."""
    return {name: pattern.replace("{table}", name) for name in names}


# For data.smk

STAGED = tables(f"{DATASET}/{{table}}.tsv", "runs", "stimuli")


def generator(wildcards):
    return study(wildcards).tables.generator


def generator_settings(wildcards):
    """Without those that only later jobs use."""
    used = {"layout", "root", "subjects", "simulation"}
    return study(wildcards).settings.model_dump(include=used)


def files_of(*subjects):
    return [file for runs in subjects for scan in runs.values() for file in scan.files]


def atlas_files(wildcards):
    source = study(wildcards).atlas
    return [*source.files, *filter(None, [source.labels])]


# For features.smk

WEIGHTS = str(CONFIG.results / "backbones/{backbone}.json")
TRANSCRIPTS = f"{DATASET}/transcripts/batch-{{batch}}.json"
ADAPTED = any(
    getattr(each, key, "pyav") != "pyav"
    for each in CONFIG.features.backbones.values()
    for key in ("reader", "resampler")
)


def checkpoint_of(wildcards):
    return CONFIG.features.pretrained[wildcards.backbone].checkpoint


def local_weights(wildcards):
    folder = Path(checkpoint_of(wildcards)).expanduser()
    return sorted(
        path for end in ("safetensors", "json", "model") for path in folder.glob(f"*.{end}")
    )


def backbone(wildcards):
    return CONFIG.features.backbones[wildcards.modality]


def has_weights(wildcards):
    return backbone(wildcards).checkpoint not in PLAIN


def one_pass(wildcards):
    return CONFIG.features.one_pass(wildcards.modality, study(wildcards).backbones)


def other_layers(wildcards):
    """The first modality of a pass extracts the layers of the others too."""
    first, *rest = one_pass(wildcards)
    return [CONFIG.features.backbones[name].layers for name in rest if wildcards.modality == first]


def first_of_pass(wildcards):
    first = dict(wildcards.items()) | {"modality": one_pass(wildcards)[0]}
    return [] if first["modality"] == wildcards.modality else [FEATURES.format(**first)]


def batch(wildcards):
    return study(wildcards).batches[wildcards.modality][wildcards.batch]


def media_of(stimuli):
    """A movie that a study only names is not needed for its words or annotations."""
    named = [(*s.video, *s.audio, s.transcript, *s.events.values()) for s in stimuli]
    return sorted({path for paths in named for path in paths if path and path.exists()})


def transcripts(wildcards):
    waits = backbone(wildcards).input == "text" and study(wildcards).untranscribed(wildcards.batch)
    return [TRANSCRIPTS.format(**wildcards)] if waits else []


# For train.smk

DYNAMICS = f"{DATASET}/dynamics/{FIT}/world.safetensors"
TWO_STAGE = "|".join(name for name, model in MODELS.items() if model.two_stage)
ONE_STAGE = "|".join(name for name, model in MODELS.items() if not model.two_stage)


def ready_made(wildcards):
    stimuli = study(wildcards).assembly(wildcards.split).stimuli.values()
    return [path for stimulus in stimuli for path in stimulus.features.values()]


def fit_of(wildcards, stage=None):
    return study(wildcards).fit(wildcards.model, wildcards.modalities, wildcards.seed, stage)


# For evaluate.smk

SEPARATION = f"{DATASET}/samples/{{split}}/audit.tsv"
PER_FIT = ("summary", "runs", "parcels", "steps", "audit", "training")
EVALUATION = tables(f"{DATASET}/evaluation/{FIT}/{{table}}.tsv", *PER_FIT)
EVALUATION["parts"] = f"{DATASET}/evaluation/{FIT}/parts.safetensors"
SCORE_TABLE = f"{DATASET}/scores/{{table}}.tsv"
PAPER_TABLES = {
    f"table{number}_{suffix}": str(CONFIG.results / f"tables/table{number}.{suffix}")
    for number in (1, 2, 3)
    for suffix in ("tsv", "md", "tex")
}
ABLATIONS_BUILT = CONFIG.results / ".recipes/ablations"


@cache
def ablations_key():
    """Changes with the config, the user's files, and any code up to scoring."""
    code = ["fmri.batch", "stimuli.extract", "stimuli.events", "samples.assemble"]
    read = {each.tables.input_of(name) for each in EVERY_STUDY for name in each.backbones}
    code += [module for kind in read for module in backbone_modules(kind)]
    code += ["models.fitting", "evaluation.score", *(MODELS[m].module for m in CONFIG.models)]
    settings = CONFIG.model_dump(exclude={"compute", "decoding", "leave_out", "results"})
    return digest([settings, inputs_digest(EVERY_STUDY), fingerprint(code)])


def scored_fits(wildcards):
    """The target `scores` trains no ablation, but keeps those that `all` has left up to date."""
    targets = workflow.dag_settings.targets
    wanted = "scores" not in targets or "all" in targets
    built = lambda: ABLATIONS_BUILT.exists() and ABLATIONS_BUILT.read_text() == ablations_key()
    return study(wildcards).fits(ablations=wanted or built())


def path_of(pattern, dataset, fit):
    """A closed-form model is fitted once, for every random seed."""
    seed = CONFIG.seeds[0] if MODELS[fit["model"]].closed_form else fit["seed"]
    return pattern.format(dataset=dataset, **fit | {"seed": seed})


def scored_tables(wildcards):
    fits = scored_fits(wildcards)
    return {
        name: [path_of(pattern, wildcards.dataset, fit) for fit in fits]
        for name, pattern in EVALUATION.items()
    }


def of_each_split(pattern):
    return lambda w: expand(pattern, dataset=w.dataset, split=study(w).splits)


def first_split(wildcards):
    return study(wildcards).splits[0]


def first_fold(wildcards):
    return study(wildcards).folds_of(first_split(wildcards))[0]


def of_each_fold(pattern):
    """An input function for a file of each fold of `cv`; any other split is its own one fold."""
    return lambda w: [
        pattern.format(**dict(w.items()) | {"split": fold}) for fold in study(w).folds_of(w.split)
    ]


def interpreted(pattern, split=first_split):
    """An input function for a file of the fit that the figures show."""
    fit = {"model": CONFIG.interpreted, "modalities": "all", "seed": CONFIG.seeds[0]}
    return lambda w: pattern.format(dataset=w.dataset, split=split(w), **fit)


def interpreted_folds(pattern):
    folds = lambda w: study(w).folds_of(first_split(w))
    return lambda w: [interpreted(pattern, lambda _: fold)(w) for fold in folds(w)]


def of_each_study(*names):
    return [str(figures.table_path(each, name)) for each in EVERY_STUDY for name in names]


# For trained.smk

FOLDER = MODEL.replace("{modalities}", "all")
FOLD = f"{DATASET}/left_out/{{fold}}"


def model_folders(wildcards):
    """The model.json of every model that is trained on all modalities."""
    fits = [(name, fit) for name, each in STUDIES.items() for fit in each.fits(ablations=False)]
    return sorted({path_of(f"{FOLDER}/model.json", *fit) for fit in fits})


def calibrating(wildcards):
    """What sizes a model's intervals: its `val`, or under `cv` each fold and its `test`."""
    if wildcards.split != "cv":
        return {"folds": [], "held_out": [VAL.format(**wildcards)]}
    patterns = {"folds": f"{FOLDER}/weights.safetensors", "held_out": TEST}
    return {name: of_each_fold(pattern)(wildcards) for name, pattern in patterns.items()}


def ready_made_hz(wildcards):
    stimuli = study(wildcards).tables.stimuli.values()
    return {name: stimulus.features_hz for stimulus in stimuli for name in stimulus.features}


def left_out(wildcards):
    return study(wildcards).folds[int(wildcards.fold)]


def trained_on_everyone(wildcards):
    fit = {"split": first_fold(wildcards), "modalities": "all", "seed": CONFIG.seeds[0]}
    return EVALUATION["runs"].format(**wildcards, **fit)


def fold_scores(wildcards):
    models = [name for name in CONFIG.models if MODELS[name].two_stage]
    folds = range(len(study(wildcards).folds))
    return expand(f"{FOLD}/{{model}}/scores.tsv", **wildcards, model=models, fold=folds)


# For interpret.smk

DECODING = CONFIG.decoding
LITERATURE = str(CONFIG.results / "literature/{kind}-{parcels}")
SOURCES = f"{LITERATURE}/sources.json"


def literature_of(study):
    """Schaefer's term tables serve every study; those of another atlas are its study's own."""
    parcels = figures.atlas_size(study) or f"atlas-of-{study.folder.name}"
    return {"kind": figures.literature(study), "parcels": parcels}


def schaefer_size(wildcards):
    return int(wildcards.parcels) if wildcards.parcels.isdigit() else None


def own_atlas(wildcards):
    dataset = wildcards.parcels.removeprefix("atlas-of-")
    return [] if schaefer_size(wildcards) else expand([ATLAS, PARCELS], dataset=dataset)


def neurosynth_files(wildcards):
    decoded = [each for each in EVERY_STUDY if figures.literature(each) == "neurosynth"]
    return sorted({SOURCES.format(**literature_of(each)) for each in decoded})


def unless_simulated(name):
    """The simulated literature has terms of its own."""
    return lambda w: getattr(Decoding() if w.kind == "simulated" else DECODING, name)


def tabled(study):
    """The figures whose tables `figure_tables` builds, each with the module that does it."""
    rows = {name: figures.FIGURES[name] for name in figures.drawn(study)}
    return {name: row.built_in for name, row in rows.items() if row.table}


def figure_inputs(wildcards):
    each = study(wildcards)
    names = {"scores", "parcels", "contrasts", "parcel_tests", "network_gains"}
    names |= {figures.FIGURES[name].table for name in tabled(each)}
    inputs = {name: str(figures.table_path(each, name)) for name in sorted(names)}
    if figures.literature(each):
        folder = LITERATURE.format(**literature_of(each))
        inputs |= tables(f"{folder}/{{table}}.tsv", "term_maps", "term_profiles")
    return inputs


# For report.smk

REPORT = str(CONFIG.results / "report.html")
CAPTIONS = {name: ROOT / f"workflow/report/{name}.rst" for name in figures.FIGURES}


def figure_files(wildcards):
    stems = [stem for each in EVERY_STUDY for stem in figures.drawn(each).values()]
    return [f"{stem}.{suffix}" for stem in stems for suffix in ("tsv", "svg", "png")]
