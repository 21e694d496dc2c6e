"""studyforrest's annotations as one events table for each modality of a run.

Each row fills only its own annotation's columns, and no value looks past the end of its event.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.user_table import numbers, read_user_table
from neuroworld.datasets.forrest_files import DIALOGUE, RUNS, TR_S, VOLUMES, upstream_annotation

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

    parts = {
        "video": [_frames(annotation("conf_visual")), *_shots(annotation("locations"))],
        "audio": [_sound(annotation("conf_audio")), _music(annotation("music"))],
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


def _music(pieces: pd.DataFrame) -> pd.DataFrame:
    return _events(pieces, music=1, foreground_music=pieces.fg)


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
