"""Mock trees of each layout, with a flash in every stimulus and a spike in its volume.

Each builder returns the data set's config. The spikes are placed from the layout's own
description, never through the package's alignment.
"""

import json
import math
import zlib

import h5py
import numpy as np
import pandas as pd

from neuroworld.fmri.schaefer import fslr_labels
from tests.fmri.builders import annot, brain_axis, cifti, gifti, nifti
from tests.stimuli.movies import write_media

STEM = "space-MNI152NLin2009cAsym_atlas-Schaefer18_parcel-1000Par7Net"
CONFOUNDS = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
CONFOUNDS += ["white_matter", "csf"]


def new(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def tsv(path, rows):
    pd.DataFrame(rows).to_csv(new(path), sep="\t", index=False, na_rep="n/a")
    return path


def edit(study, name, **cells):
    """Set cells, given for each column as {line in the file: text}, or as one text for all."""
    path = study["root"] / f"{name}.tsv"
    table = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    table.index += 2
    for column, values in cells.items():
        old = table.get(column, pd.Series("", table.index))
        table[column] = pd.Series(values, table.index, dtype=str).fillna(old)
    tsv(path, table)


def movie(path, length_s, flash_s=None, sound=True):
    """Dark, but for a flash inside the half second that starts at `flash_s`."""
    shots = {0.0: 20} if flash_s is None else {0.0: 20, flash_s + 0.125: 255, flash_s + 0.375: 20}
    shots[length_s - 0.04] = 20
    frames = [np.full((32, 32, 3), level, np.uint8) for level in shots.values()]
    tracks = [np.zeros(round(length_s * 8000))] if sound else []
    return write_media(new(path), frames, list(shots), tracks, rate=8000, bf="0", qp="0")


def flash_within_volume(after_s, tr_s, offset_s=0.0):
    """The first half second from `after_s` inside one volume, for a film begun at `offset_s`."""
    for flash_s in np.arange(after_s, after_s + 30, 0.5):
        if (offset_s + flash_s - 0.01) // tr_s == (offset_s + flash_s + 0.51) // tr_s:
            return float(flash_s)
    raise AssertionError("no half second fits")


def signal(name, volumes, columns, spikes):
    values = np.random.default_rng(zlib.crc32(name.encode())).normal(100, 1, (volumes, columns))
    values[list(spikes)] += 30
    return values.astype(np.float32)


def few_parcels():
    """The fs_LR vertices of four parcels, two in each hemisphere."""
    return np.flatnonzero(np.isin(fslr_labels(1000), (1, 2, 501, 502)))


def arrays(root, stimuli=6, subjects=("01", "02"), volumes=40):
    """The plainest `table` study: parcel arrays and ready-made features at TR 1.5 s."""
    runs, films = [], []
    for index in range(stimuli):
        features = signal(f"film{index}", volumes * 3, 2, [3 * (10 + index) + 1])
        np.save(new(root / f"features/film{index}.npy"), features)
        films.append(
            {
                "stimulus": f"film{index}",
                "features_video": f"features/film{index}.npy",
                "features_hz": 2,
            }
        )
        for subject in subjects:
            bold = f"bold/{subject}_{index}.npy"
            np.save(new(root / bold), signal(bold, volumes, 5, [10 + index]))
            names = {"subject": subject, "run": f"run{index}", "stimulus": f"film{index}"}
            runs.append(names | {"bold": bold, "tr": 1.5})
    tsv(root / "runs.tsv", runs)
    tsv(root / "stimuli.tsv", films)
    return {"layout": "table", "root": root}


def algonauts(root):
    """sub-02 lacks s05e20a, life01 was shown twice, and bourne01 has no transcript."""
    friends = ["s01e01a", "s01e01b", "s02e03a", "s03e01a", "s05e20a", "s05e20b", "s06e01a"]
    spikes = {}
    for index, name in enumerate([*friends, "life01", "bourne01"]):
        flash_s = flash_within_volume(6 + 3 * index, 1.49)
        spikes[name] = int(flash_s // 1.49)
        place = f"friends/s{name[2]}/friends_" if name in friends else f"movie10/{name[:-2]}/"
        movie(root / f"stimuli/movies/{place}{name}.mkv", 45, flash_s)
        words = {
            "text_per_tr": ["", "It's me. "],
            "words_per_tr": ["[]", "[\"It's\", 'me.']"],
            "onsets_per_tr": ["[]", "[1.6, 2.1]"],
            "durations_per_tr": ["[]", "[0.3, 0.4]"],
        }
        if name != "bourne01":
            prefix = "" if name in friends else "movie10_"
            tsv(root / f"stimuli/transcripts/{place}{prefix}{name}.tsv", words)
    movie(root / "stimuli/movies/friends/s7/friends_s07e01a.mkv", 2)  # its fMRI is withheld
    for extra, subject in enumerate(("sub-01", "sub-02")):
        seen = [name for name in friends if (subject, name) != ("sub-02", "s05e20a")]
        tasks = {
            f"friends_{STEM}_desc-s123456": seen,
            f"movie10_{STEM}": ["life01_run-1", "life01_run-2", "bourne01"],
        }
        for task, runs in tasks.items():
            path = root / f"fmri/{subject}/func/{subject}_task-{task}_bold.h5"
            with h5py.File(new(path), "w") as file:
                for index, run in enumerate(runs):
                    values = signal(subject + run, 30 + extra, 1000, [spikes[run.split("_")[0]]])
                    file[f"ses-{20 - index:03}_task-{run}"] = values
    return {"layout": "algonauts", "root": root, "splits": ["random", "season6"]}


def cinebrain(root, form, clips=270, runs=(1, 11)):
    """Part of the release: sub-0001 goes on to season 9, and sub-0003 to season 11."""
    dark = movie(root / "dark.mp4", 4.125)
    volumes, vertices = 5 * clips, few_parcels()
    for subject, skipped in (("sub-0001", 0), ("sub-0003", 10)):
        for run in runs:
            block = run - 1 + (skipped if run > 10 else 0)
            flash_clip, within_s = (block // 10 + 1) * (clips // 4), 1.0  # in the clip's 2nd volume
            spike = 5 * flash_clip + 1
            for clip in range(clips):
                path = new(root / f"videos/{block * clips + clip:06}.mp4")
                if not path.exists() and clip == flash_clip:
                    movie(path, 4.125, within_s)
                elif not path.exists():
                    path.hardlink_to(dark)
            if form == "vectors":
                _vectors(root / subject / "visual_audio", (run - 1) * volumes, volumes, spike)
                continue
            start_s = 6.1 + run / 10
            first = int((start_s + 4) / 0.8) + 1  # as in the release's own script
            values = signal(f"{subject}{run}", first + volumes + 9, len(vertices), [first + spike])
            name = f"{subject}_task-shape_run-{run}_space-fsLR_den-91k_bold.dtseries.nii"
            cifti(new(root / subject / "dtseries" / name), values, brain_axis(vertices))
            log = new(root / f"sub{subject[-2:]}_beh/sub{subject[-2:]}_{run}.csv")
            log.write_text(f"videoStartTime,videoStopTime\n{start_s},{start_s + 4 * clips}\n")
    return {"layout": "cinebrain", "root": root, "partial": True}


def _vectors(folder, first, volumes, spike):
    """A few distinct volumes, linked many times over to save disk."""
    pool = [new(folder / f"{first + index}.npy") for index in range(min(volumes, 40))]
    rng = np.random.default_rng(zlib.crc32(f"{folder.parent.name}{first}".encode()))
    for path in pool:
        np.save(path, rng.normal(size=18946))
    for index in range(len(pool), volumes):
        (folder / f"{first + index}.npy").hardlink_to(pool[rng.integers(len(pool))])
    (folder / f"{first + spike}.npy").unlink()
    np.save(folder / f"{first + spike}.npy", rng.normal(30, size=18946))


def sg_mind(root, fold=(7, 3, 2), subjects=("SG-MIND01", "SG-MIND02")):
    """CBIG's files, five clips a run. fsaverage6 folds as (6827, 3, 2)."""
    vertices, tr_s, runs, films = math.prod(fold), 0.719, [], []
    atlas = [
        annot(root / f"{side}.atlas.annot", np.arange(vertices) % 3 + 1) for side in ("lh", "rh")
    ]
    for bld in (2, 3):
        clips = [(f"clip {bld}{index}", 5.0 + 22.3 * index) for index in range(5)]
        spikes = []
        for name, onset_s in clips:
            flash_s = flash_within_volume(2 + len(films), tr_s, onset_s)
            spikes.append(int((onset_s + flash_s) // tr_s))
            films.append({"stimulus": name, "video": f"clips/{name}.mp4"})
            movie(root / films[-1]["video"], 20 + len(films) / 25, flash_s)
        for subject in subjects:
            stem = f"{subject}_bld{bld:03}"
            for side in ("rh", "lh"):
                bold = f"{subject}/surf/{side}.{stem}_rest_skip4_stc_mc_resid_fs6_sm6.nii.gz"
                values = signal(bold, 170, 3, spikes)[:, np.arange(vertices) % 3]
                nifti(new(root / bold), values.T.reshape(*fold, -1, order="F"))
            censor = f"{subject}/qc/{stem}_FDRMS0.2_DVARS50_motion_outliers.txt"
            np.savetxt(new(root / censor), ~np.isin(np.arange(170), (0, 61, 62)), "%d")
            scan = {"subject": subject, "run": f"bld{bld:03}", "bold": bold, "censor": censor}
            runs += [scan | {"stimulus": name, "onset_s": onset_s} for name, onset_s in clips]
    tsv(root / "runs.tsv", runs)
    tsv(root / "stimuli.tsv", films)
    return {"layout": "table", "root": root, "tr": tr_s, "parcellation": {"atlas": atlas}}


def fmriprep(raw, start_time_s=1.0, movies=5):
    """TR 2 s, in three forms. sub-02 has sessions, three dummy volumes and so a later onset."""
    root, vertices = raw / "derivatives/fmriprep", few_parcels()
    flashes_s = [19.5 + 2 * index for index in range(movies)]
    for index, flash_s in enumerate(flashes_s):
        movie(raw / f"stimuli/films/film{index}.mp4", 50, flash_s)
    for folder, dummies in (("sub-01", 0), ("sub-02/ses-a", 3)):
        onset_s, volumes = 2.0 * dummies, 27 + dummies
        runs = {f"task-film_run-{index + 1}": flashes_s[index] for index in range(movies)}
        for index, (run, flash_s) in enumerate((runs | {"task-rest": 0}).items()):
            stem = f"{folder}/func/{folder.replace('/', '_')}_{run}"
            events = {
                "onset": [0, onset_s],
                "duration": [onset_s, 50],
                "stim_file": ["cross.png", f"films/film{index}.mp4"],
            }
            if run in runs:
                tsv(raw / f"{stem}_events.tsv", events)
            values = signal(stem, volumes, 4, [int((onset_s + flash_s - start_time_s) // 2)])
            sidecar = {"RepetitionTime": 2.0, "StartTime": start_time_s}
            _fmriprep_outputs(new(root / stem), values, vertices, json.dumps(sidecar))
            confounds = pd.DataFrame(signal(run, volumes, 8, []), columns=CONFOUNDS)
            for volume in range(dummies):
                flag = np.arange(volumes) == volume
                confounds[f"non_steady_state_outlier{volume:02}"] = flag.astype(int)
            tsv(root / f"{stem}_desc-confounds_timeseries.tsv", confounds)
    nifti(raw / "atlas.nii.gz", np.arange(1, 5).reshape(2, 2, 1), dtype=np.int16)
    for side in "LR":
        gifti(raw / f"hemi-{side}.label.gii", [[1, 2] if side == "L" else [3, 4]], np.int32)
    return {"layout": "fmriprep", "root": root}


def _fmriprep_outputs(stem, values, vertices, sidecar):
    def output(ending, extension):
        stem.with_name(f"{stem.name}_{ending}.json").write_text(sidecar)
        return stem.with_name(f"{stem.name}_{ending}{extension}")

    parcels = np.unique(fslr_labels(1000)[vertices], return_inverse=True)[1]
    dense = output("space-fsLR_den-91k_bold", ".dtseries.nii")
    cifti(dense, values[:, parcels], brain_axis(vertices))
    space = "space-MNI152NLin2009cAsym_res-2"
    nifti(output(f"{space}_desc-preproc_bold", ".nii.gz"), values.T.reshape(2, 2, 1, -1))
    nifti(output(f"{space}_desc-brain_mask", ".nii.gz"), np.ones((2, 2, 1)))
    nifti(output(f"{space}_boldref", ".nii.gz"), np.ones((2, 2, 1)))
    gifti(output("hemi-L_space-fsaverage5_bold", ".func.gii"), values[:, :2])
    gifti(output("hemi-R_space-fsaverage5_bold", ".func.gii"), values[:, 2:])


def studyforrest(root, subjects=("sub-01", "sub-02")):
    """Both repositories, with coarse annotations. sub-02 lacks label 3."""
    notes = root / "studyforrest-data-annotations"
    for run, volumes in enumerate((451, 441, 438, 488, 462, 439, 542, 338), 1):
        flash_s = 100.5 + 20 * run
        edges = np.array([0, flash_s, flash_s + 0.5, 2 * volumes])
        times = {"onset": edges[:-1], "duration": np.diff(edges)}
        scene = {"major_location": "Savannah", "setting": "bench", "int_or_ext": "ext"}
        tables = {
            "conf_visual": {"brmean": [20, 255, 20], "brlr": 0, "brud": 0, "norm_diff": [0, 1, 0]},
            "conf_audio": {"rms": 0.0, "lrdiff": 0.0},
            "locations": scene | {"flow_of_time": "++", "time_of_day": "day"},
            "music": {"fg": 1, "artist": "OST", "title": "instrumental", "year": ""},
            "emotions_av_1s_events": {"character": "FORREST", "arousal": [0, 1, 0]},
        }
        for kind, columns in tables.items():
            tsv(notes / f"segments/avmovie/{kind}_run-{run}_events.tsv", times | columns)
        for subject in subjects:
            labels = [1, 2, 278] if subject == "sub-02" else [1, 2, 3, 278]
            values = signal(f"{subject}{run}", volumes, len(labels), [int(flash_s // 2)])
            name = f"{subject}/shen_fconn/{subject}_task-avmovie_run-{run}_bold.csv"
            path = new(root / "studyforrest-data-aggregate" / name)
            pd.DataFrame(values, columns=labels).to_csv(path, index=False)
    dialogue = '"start","end","person","text"\n880.0,890.0,"JENNY","One, two, three, four, five"\n'
    new(notes / "old/speech/english_dialog.csv").write_text(dialogue)
    return {"layout": "studyforrest", "root": root, "subjects": list(subjects)}
