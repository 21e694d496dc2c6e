"""studyforrest's files: where they are upstream, and where `prepare` puts its own."""

from collections.abc import Iterable
from pathlib import Path

SERIES, ANNOTATIONS = "studyforrest-data-aggregate", "studyforrest-data-annotations"
SUBJECTS = tuple(f"sub-{n:02}" for n in (1, 2, 3, 4, 5, 6, 9, 10, 14, 15, 16, 17, 18, 19, 20))
VOLUMES = {1: 451, 2: 441, 3: 438, 4: 488, 5: 462, 6: 439, 7: 542, 8: 338}
RUNS, TR_S = tuple(VOLUMES), 2.0
MODALITIES = ("video", "audio", "speech", "emotion")
KINDS = ("conf_visual", "conf_audio", "locations", "music", "emotions_av_1s_events")
DIALOGUE = f"{ANNOTATIONS}/old/speech/english_dialog.csv"


def upstream_series(subject: str, run: int) -> str:
    return f"{SERIES}/{subject}/shen_fconn/{subject}_task-avmovie_run-{run}_bold.csv"


def upstream_annotation(kind: str, run: int) -> str:
    return f"{ANNOTATIONS}/segments/avmovie/{kind}_run-{run}_events.tsv"


def upstream_files(subjects: Iterable[str]) -> list[str]:
    """All that is read, relative to the folder that holds both repositories."""
    series = [upstream_series(subject, run) for subject in subjects for run in RUNS]
    return [*series, *(upstream_annotation(kind, run) for kind in KINDS for run in RUNS), DIALOGUE]


def series_file(source: Path, subject: str, run: int) -> Path:
    return source / "bold" / f"{subject}_run-{run}.npy"


def events_file(source: Path, modality: str, run: int) -> Path:
    return source / "events" / f"part-{run}_{modality}.tsv"
