"""Two small simulated studies, and the functions of the workflow's rules run on them."""

import nibabel as nib
import numpy as np
import pandas as pd

import neuroworld as nw
from neuroworld.fmri.schaefer import fslr_labels
from neuroworld.models.fitting import write_model
from neuroworld.samples.assemble import write_split
from neuroworld.settings import Job
from neuroworld.stimuli.checkpoints import fetch_backbone
from neuroworld.stimuli.events import write_modality
from neuroworld.stimuli.extract import write_batch
from neuroworld.trained.bundle import write_folder
from tests.datasets.mocks import CONFOUNDS, new, tsv
from tests.datasets.pipeline import series_of
from tests.fmri.builders import brain_axis, cifti
from tests.stimuli.movies import noise_movie
from tests.stimuli.tiny import SENTENCE

SIDES = ("train", "val", "test")
TR_S, ONSET_S, MOVIE_S = 1.49, 3.0, 27.0
NOISE_SD = np.array([0.5, 1, 2, 1, 1, 3])
MEMORY = 0.8
PLANTED = {"lag_tr": 1, "cleaning": {"mode": "scale"}}
GAINS = {"a": 1.0, "b": 0.3, "c": 1.7, "odd": -2.0}


def sample_files(study):
    folder = study.folder / "samples/given"
    return {name: folder / f"{name}.safetensors" for name in (*SIDES, "scalers")}


def sources(study):
    return {
        "parcels": study.folder / "parcels.tsv",
        "atlas": study.folder / "atlas/files.json",
        "series": sorted(study.folder.glob("bold/*.json")),
        "features": sorted(study.folder.glob("features/*/batch-*.json")),
    }


def assemble(study, split="given"):
    series_of(study)
    for modality, batches in study.batches.items():
        ((batch, stimuli),) = batches.items()
        manifest = study.folder / f"features/{modality}/batch-{batch}.json"
        if batch == "0":
            write_modality(modality, stimuli, manifest, Job())
            continue
        settings, cache = study.config.features.backbones[modality], study.config.cache_folder
        fetch_backbone(modality, settings.checkpoint, weights := study.folder / f"{modality}.json")
        write_batch(modality, settings.model_dump(), stimuli, cache, weights, [], manifest, Job())
    inputs = (sources(study)[name] for name in ("series", "features", "parcels"))
    outputs = sample_files(study) | {"repeats": study.folder / "samples/given/repeats.tsv"}
    write_split(study.assembly(split), *inputs, outputs, Job())
    return study


def train(study, model):
    """Fit a model and complete its folder."""
    folder, samples = study.folder / f"models/given/{model}/all/0", sample_files(study)
    weights = folder / "weights.safetensors"
    write_model(study.fit(model, "all", 0), samples["train"], samples["val"], weights, Job())
    rates = {name: s.features_hz for s in study.tables.stimuli.values() for name in s.features}
    inputs = sources(study) | samples | {"weights": weights}
    inputs |= {"folds": [], "held_out": [inputs["val"]]}
    write_folder(study.description(), rates, inputs, folder / "model.json", Job())
    return folder


def planted_runs(root, subjects="abc"):
    """What `planted_study` wrote, in memory."""
    return [
        nw.Run(
            subject,
            side,
            np.load(root / f"{subject}_{side}.npy"),
            {"light": np.load(root / f"{side}.npy")},
            side,
            events={"cue": pd.read_csv(root / f"{side}.tsv", sep="\t")},
        )
        for subject in subjects
        for side in SIDES
    ]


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
    return {"layout": "table", "root": root} | PLANTED
