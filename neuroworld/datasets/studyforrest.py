"""The `studyforrest` layout: open parcel series of Forrest Gump, with its annotations as events."""

import hashlib
import tarfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.manifest import write_folder_manifest
from neuroworld.artefacts.rows import Partition, Scan, Stimulus, Viewing
from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.downloads import download
from neuroworld.errors import InputError, listing, reading
from neuroworld.settings import Job

SERIES, ANNOTATIONS = "studyforrest-data-aggregate", "studyforrest-data-annotations"
SUBJECTS = tuple(f"sub-{n:02}" for n in (1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 17, 18, 19, 20))
VOLUMES = {1: 451, 2: 441, 3: 438, 4: 488, 5: 462, 6: 439, 7: 542, 8: 338}
RUNS, TR_S = tuple(VOLUMES), 2.0
MODALITIES = ("video", "audio", "speech", "emotion")
KINDS = ("conf_visual", "conf_audio", "locations", "music", "emotions_av_1s_events")
DIALOGUE = f"{ANNOTATIONS}/old/speech/english_dialog.csv"
BOLD, EVENTS = "bold/{}_run-{}.npy", "events/part-{}_{}.tsv"  # as `prepare` writes them
LAG_TR = 1
SHARED_S = 16.0  # consecutive runs show this much of the same film; each keeps half
SPLITS: dict[int, Partition] = {6: "val", 7: "test", 8: "test"}
NOTES = (
    "The series were detrended and z-scored over whole runs before their release.",
    "Emotion ratings and speech rate were annotated with hindsight.",
)


def upstream_series(subject: str, run: int) -> str:
    return f"{SERIES}/{subject}/shen_fconn/{subject}_task-avmovie_run-{run}_bold.csv"


def upstream_annotation(kind: str, run: int) -> str:
    return f"{ANNOTATIONS}/segments/avmovie/{kind}_run-{run}_events.tsv"


def upstream_files(subjects: Iterable[str]) -> list[str]:
    """All that is read, relative to the folder that holds both repositories."""
    series = [upstream_series(subject, run) for subject in subjects for run in RUNS]
    return [*series, *(upstream_annotation(kind, run) for kind in KINDS for run in RUNS), DIALOGUE]


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    source, subjects = folder / "source", settings.chosen(SUBJECTS, faults)
    files = []
    if settings.root:
        files = [settings.root_folder / name for name in upstream_files(subjects)]
        if missing := [path for path in files if not path.is_file()]:
            raise InputError(
                f"root: these upstream files are not there: {listing(missing, 5)}. Point `root` at "
                "the folder that holds both repositories, or remove it to download them."
            )
    viewings, stimuli = [], {}
    for run in RUNS:
        name = f"part-{run}"
        events = {modality: source / EVENTS.format(run, modality) for modality in MODALITIES}
        stimuli[name] = Stimulus(
            name=name, group=name, split=SPLITS.get(run, "train"), events=events
        )
        start_s = 0.0 if run == RUNS[0] else SHARED_S / 2
        end_s = VOLUMES[run] * TR_S - (0.0 if run == RUNS[-1] else SHARED_S / 2)
        viewings += [
            Viewing(
                subject=subject,
                run=f"run-{run}",
                stimulus=name,
                scan=Scan(bold=(source / BOLD.format(subject, run),)),
                tr_s=TR_S,
                onset_s=start_s,
                stimulus_start_s=start_s,
                duration_s=end_s - start_s,
            )
            for subject in subjects
        ]
    return Tables(
        tuple(viewings),
        stimuli,
        parcels=source / "parcels.tsv",
        lag_tr=LAG_TR,
        generator="datasets.studyforrest:prepare",
        upstream=tuple(files),
        notes=NOTES,
    )


# Both repositories keep their text files in git itself, so GitHub's archives hold the content.
ARCHIVE = "https://github.com/psychoinformatics-de/{repository}/archive/{commit}.tar.gz"
COMMITS = {
    SERIES: "9f0f805d39506f89aabbb51bee831799b1f37136",
    ANNOTATIONS: "155097f944f9dc5a8790dd9148016508ab8b18ad",
}
# GitHub does not keep an archive's bytes stable, so this is of the annotation files, joined. The
# series have no known checksum; only their commit and their shapes are fixed.
ANNOTATIONS_SHA256 = "db8cc70280aeeb831b37fcedf7c9b06a5e9b36e6c650812d2d74275554e5c728"
REMEDY = "Run `fetch` where there is a network, or name a folder with both repositories as `root`."
LABELS = np.arange(1, 279)


def prepare(settings: Dataset, manifest: Path, job: Job) -> None:
    """Download the study, unless the user has it, and write every file that the rows name."""
    source, subjects = manifest.parent, settings.chosen(SUBJECTS, [])
    upstream = settings.root_folder if settings.root else fetch(source / "upstream")
    write_tsv(source / "parcels.tsv", pd.DataFrame({"id": LABELS}))
    for run in RUNS:
        for modality, events in annotation_events(upstream, run).items():
            with atomic(source / EVENTS.format(run, modality)) as scratch:
                events.round(9).to_csv(scratch, sep="\t", index=False, na_rep="n/a")
        for subject in subjects:
            with atomic(source / BOLD.format(subject, run)) as scratch:
                np.save(scratch, _series(upstream / upstream_series(subject, run), VOLUMES[run]))
    provenance = job.provenance | {"commits": None if settings.root else COMMITS}
    write_folder_manifest(manifest, ["*.tsv", "bold/*", "events/*"], provenance)


def fetch(upstream: Path) -> Path:
    """Unpack the files that are needed; a repository that is already there is skipped."""
    for repository, commit in COMMITS.items():
        wanted = {name for name in upstream_files(SUBJECTS) if name.startswith(f"{repository}/")}
        if all((upstream / name).exists() for name in wanted):
            continue
        url = ARCHIVE.format(repository=repository, commit=commit)
        archive = download(url, upstream / f"{repository}.tar.gz", None, REMEDY)
        with reading(archive, "archive"), tarfile.open(archive) as tar:
            for member in tar:
                name = f"{repository}/{member.name.partition('/')[2]}"
                if name in wanted and member.isfile() and (content := tar.extractfile(member)):
                    with atomic(upstream / name) as scratch:
                        scratch.write_bytes(content.read())
        archive.unlink()
    with reading(upstream, "copy of studyforrest"):
        annotations = b"".join((upstream / name).read_bytes() for name in upstream_files(()))
    if hashlib.sha256(annotations).hexdigest() != ANNOTATIONS_SHA256:
        raise InputError(f"{upstream / ANNOTATIONS} has the wrong checksum. Delete it. {REMEDY}")
    return upstream


def _series(path: Path, volumes: int) -> np.ndarray:
    """Volumes by all labels, with NaN for those that this subject lacks."""
    try:
        table = pd.read_csv(path, dtype=np.float32).rename(columns=int)
        if len(table) != volumes or table.isna().any(axis=None):
            raise ValueError(f"it does not have {volumes} full rows")
    except ValueError as error:
        raise InputError(f"{path} is not the upstream file ({error}). Fetch it again.") from error
    return table.reindex(columns=LABELS).to_numpy(np.float32)


# Where each run starts in the time of the whole film, which the dialogue uses.
START_S = dict(
    zip(RUNS, (0, 886, 1752.08, 2612.16, 3572.2, 4480.28, 5342.36, 6410.44), strict=True)
)
SPEAKERS = {"narrator": "FORREST (V.O.)", "forrest": "FORREST", "jenny": "JENNY", "dan": "LT. DAN"}
QUIETEST = 1e-4  # of full scale; keeps the logarithm of digital silence in range
TEXT = {"phash", "character", "artist", "title", "year", "person", "text"}
TEXT |= {"major_location", "setting", "locale", "int_or_ext", "flow_of_time", "time_of_day"}


def annotation_events(upstream: Path, run: int) -> dict[str, pd.DataFrame]:
    """Tables of `onset`, `duration` and numbers, by modality."""

    def annotation(kind: str) -> pd.DataFrame:
        return _read(upstream / upstream_annotation(kind, run))

    music = annotation("music")
    parts = {
        "video": [_frames(annotation("conf_visual")), *_shots(annotation("locations"))],
        "audio": [
            _sound(annotation("conf_audio")),
            _events(music, music=1, foreground_music=music.fg),
        ],
        "speech": [_speech(_read(upstream / DIALOGUE), run)],
        "emotion": [annotation("emotions_av_1s_events").drop(columns="character").assign(shown=1)],
    }
    return {modality: pd.concat(tables) for modality, tables in parts.items()}


def _read(path: Path) -> pd.DataFrame:
    table = read_user_table(path)
    return table.assign(**{name: numbers(table, name, path) for name in table if name not in TEXT})


def _events(times: pd.DataFrame, **columns: object) -> pd.DataFrame:
    return times[["onset", "duration"]].assign(**columns)


def _change(values: pd.Series) -> pd.Series:
    return values.diff().abs().fillna(0)


def _frames(frames: pd.DataFrame) -> pd.DataFrame:
    return _events(
        frames,
        brightness=frames.brmean,
        brightness_change=np.log1p(_change(frames.brmean)),
        left_right=frames.brlr,
        left_right_change=np.log1p(_change(frames.brlr)),
        up_down=frames.brud,
        up_down_change=np.log1p(_change(frames.brud)),
        picture_change=frames.norm_diff,
        moving=(frames.norm_diff > 0).astype(int),
    )


def _shots(shots: pd.DataFrame) -> list[pd.DataFrame]:
    outdoors, night = shots.int_or_ext == "ext", shots.time_of_day == "night"
    new_setting = shots.setting != shots.setting.shift()
    return [
        _events(shots, outdoors=outdoors.astype(int), night=night.astype(int)),
        _events(shots, cut=1, new_setting=new_setting.astype(int)).assign(duration=0),
    ]


def _sound(frames: pd.DataFrame) -> pd.DataFrame:
    level = np.log(frames.rms.clip(lower=QUIETEST))
    return _events(
        frames,
        rms=frames.rms,
        level=level - np.log(QUIETEST),
        level_change=_change(level),
        balance=frames.lrdiff,
        imbalance=frames.lrdiff.abs(),
    )


def _speech(lines: pd.DataFrame, run: int) -> pd.DataFrame:
    """From the English dialogue, whose times the German dubbing follows."""
    lines = lines[lines.end > lines.start]
    onset_s, end_s = (
        (lines[edge] - START_S[run]).clip(0, TR_S * VOLUMES[run]) for edge in ("start", "end")
    )
    times = pd.DataFrame({"onset": onset_s, "duration": end_s - onset_s})
    words_hz = lines.text.str.split().str.len() / (lines.end - lines.start)
    speakers = {key: (lines.person == name).astype(int) for key, name in SPEAKERS.items()}
    return _events(times, speech=1, words_hz=words_hz, **speakers)[times.duration > 0]
