"""Two small studies, and the workflow's stages run on them in this process."""

from importlib import import_module

import nibabel as nib
import numpy as np
import pandas as pd
from neuroworld.plan import features as plan_features
from neuroworld.plan import fits
from neuroworld.plan import trained as plan_trained
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.stages.job import Job
from pydantic_core import to_jsonable_python

from neuroworld.fmri.schaefer import fslr_labels
from tests.datasets.mocks import CONFOUNDS, new, tsv
from tests.datasets.pipeline import series_of
from tests.fmri.builders import brain_axis, cifti
from tests.stimuli.movies import noise_movie
from tests.stimuli.tiny import SENTENCE

SIDES = ("train", "val", "test")
TR_S, ONSET_S, MOVIE_S = 1.49, 3.0, 27.0
NOISE_SD = np.array([0.5, 1, 2, 1, 1, 3])
MEMORY = 0.8
GAINS = {"a": 1.0, "b": 0.3, "c": 1.7, "odd": -2.0}


def run(recipe, inputs, outputs):
    inputs = {name: paths if isinstance(paths, list) else [paths] for name, paths in inputs.items()}
    code = fingerprint([f"stages.{recipe.stage}", *recipe.plugins])
    job = Job(to_jsonable_python(recipe.settings), code, inputs, outputs)
    import_module(f"neuroworld.stages.{recipe.stage}").run(job)


def sample_files(project):
    folder = project.studies["study"].folder / "samples/given"
    return {name: folder / f"{name}.safetensors" for name in (*SIDES, "scalers")}


def sources(project):
    folder = project.studies["study"].folder
    return {
        "parcels": folder / "parcels.tsv",
        "atlas": folder / "atlas/files.json",
        "series": sorted(folder.glob("bold/*.json")),
        "features": sorted(folder.glob("features/*/batch-*.json")),
    }


def assemble(project):
    folder = project.studies["study"].folder
    series_of(project)
    for modality, (manifest,) in plan_features.manifests(project, "study").items():
        outputs, weights = {"manifest": folder / manifest}, folder / f"{modality}.json"
        if manifest.endswith("-0.json"):
            run(plan_features.events(project, "study", modality, "0"), {}, outputs)
        else:
            run(plan_features.weights(project, modality), {}, {"weights": weights})
            recipe = plan_features.extraction(project, "study", modality, "1")
            run(recipe, {"weights": weights}, outputs)
    run(fits.assembly(project, "study", "given"), sources(project), sample_files(project))
    return project


def train(project, model):
    """Fit a model and complete its folder."""
    folder = project.studies["study"].folder / f"models/given/{model}/all/0"
    weights = {"weights": folder / "weights.safetensors"}
    recipe = fits.one_stage(project, dataset="study", model=model, modalities="all", seed="0")
    run(recipe, sample_files(project), weights)
    outputs = {"description": "model.json", "calibration": "calibration.safetensors"}
    inputs = sources(project) | sample_files(project) | weights
    recipe = plan_trained.bundle(project, "study", model)
    run(recipe, inputs, {name: folder / file for name, file in outputs.items()})
    return folder


def filmed_study(root):
    """Three movies with words, and raw CIFTI with drift and confounds; sub-09 is not trained on."""
    labels = fslr_labels(1000)
    vertices = np.sort(np.unique(labels, return_index=True)[1][1:])
    brain, rng = brain_axis(vertices), np.random.default_rng(0)
    maps = nib.cifti2.ScalarAxis(["atlas"])
    atlas = nib.Cifti2Image(np.float32(labels[vertices][None]), (maps, brain))
    atlas.to_filename(new(root / "atlas.dlabel.nii"))
    runs, stimuli, volumes = [], [], 21
    for index, side in enumerate(("train", *SIDES)):
        name = f"film{index}"
        noise_movie(root / f"{name}.mov", MOVIE_S, index).rename(root / f"{name}.mp4")
        onsets_s = np.arange(0.2, MOVIE_S - 1, 0.9)
        words = rng.choice(SENTENCE.split(), len(onsets_s))
        tsv(root / f"{name}.tsv", {"word": words, "onset": onsets_s, "end": onsets_s + 0.4})
        files = {"video": f"{name}.mp4", "transcript": f"{name}.tsv"}
        stimuli.append({"stimulus": name, "split": side} | files)
        for subject in ("sub-01", "sub-02", "sub-09"):
            stem, confounds = f"{subject}_{name}", rng.normal(size=(volumes, len(CONFOUNDS)))
            wander = rng.normal(size=(volumes, 4)).cumsum(0) @ rng.normal(size=(4, len(vertices)))
            bold = 1000 + 5 * wander + 3 * confounds[:, :1] + rng.normal(size=wander.shape)
            cifti(root / f"{stem}.dtseries.nii", bold, brain)
            tsv(root / f"{stem}.tsv", pd.DataFrame(confounds, columns=CONFOUNDS))
            files = {"bold": f"{stem}.dtseries.nii", "confounds": f"{stem}.tsv"}
            timing = {"tr": TR_S, "onset_s": ONSET_S}
            runs.append({"subject": subject, "run": name, "stimulus": name} | files | timing)
    tsv(root / "runs.tsv", runs)
    tsv(root / "stimuli.tsv", stimuli)
    dataset = {"layout": "table", "root": root, "parcellation": {"min_coverage": 0}}
    return dataset | {"subjects": ["sub-01", "sub-02"], "lag_tr": 1}


def planted_study(root, volumes=400):
    """Parcel arrays at TR 2 s: an AR(1) process, plus a response two volumes after the stimulus.

    Parcel 1 responds to `light` and parcel 2 to `cue`, by each subject's gain.
    Parcel 6 has no data in the subject `b`.
    """
    rng, runs, stimuli = np.random.default_rng(0), [], []
    for side in SIDES:
        light, cue = rng.normal(size=(volumes, 2)), rng.random(volumes) < 0.3
        np.save(new(root / f"{side}.npy"), light)
        kinds = np.where(cue, "bell", "rest")
        tsv(root / f"{side}.tsv", {"onset": 2 * np.arange(volumes), "duration": 2, "kind": kinds})
        files = {"features_light": f"{side}.npy", "features_hz": 0.5, "events_cue": f"{side}.tsv"}
        stimuli.append({"stimulus": side, "split": side} | files)
        for subject in GAINS:
            bold = rng.normal(size=(volumes, 6)) * NOISE_SD
            for volume in range(1, volumes):
                bold[volume] += MEMORY * bold[volume - 1]
            bold[2:, :2] += GAINS[subject] * np.column_stack([2 * light[:-2, 0], 8 * cue[:-2]])
            bold[:, 5] *= np.nan if subject == "b" else 1
            np.save(root / f"{subject}_{side}.npy", 50 + bold)
            names = {"subject": subject, "run": side, "stimulus": side}
            runs.append(names | {"bold": f"{subject}_{side}.npy", "tr": 2})
    tsv(root / "runs.tsv", runs)
    tsv(root / "stimuli.tsv", stimuli)
    return {"layout": "table", "root": root, "lag_tr": 1}
