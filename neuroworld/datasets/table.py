"""The `table` layout: runs.tsv and stimuli.tsv in the study's folder."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from neuroworld.artefacts.rows import SIDES, Scan, Stimulus, Viewing
from neuroworld.artefacts.user_table import BLANKS, numbers, read_user_table
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.datasets.timing import read_sidecar, run_timing
from neuroworld.errors import InputError

Cells = dict[str, Any]  # one row's filled cells
NAMES = ("subject", "session", "run", "stimulus", "group")
HEMISPHERES = ((r"^[lr]h\.", "lh.", "rh."), (r"hemi-[LR]", "hemi-L", "hemi-R"))


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    root = settings.root_folder
    stimuli_path, runs_path = table_file(root, "stimuli"), table_file(root, "runs")
    stimuli, origins, listed = read_stimuli(stimuli_path, faults)
    viewings = []
    times = ("tr", "onset_s", "stimulus_start_s", "duration_s")
    sidecar = cache(read_sidecar)
    rows = list(_rows(runs_path, ("subject", "run", "stimulus", "bold"), times, faults))
    subjects = set(settings.chosen((row["subject"] for _, row in rows), faults))
    for origin, row in rows:
        if row["subject"] not in subjects:
            continue
        try:
            scan = _scan(row, root, settings.space)
            viewing = Viewing(
                subject=row["subject"],
                run="_".join(row[key] for key in ("session", "run") if key in row),
                stimulus=row["stimulus"],
                scan=scan,
                **run_timing(sidecar(scan.bold[0]), row.get("tr"), settings.tr),
                **{key: row.get(key) for key in times[1:]},
            )
        except InputError as error:
            faults.append(f"{origin}: {error}")
            continue
        viewings.append(viewing)
        origins[viewing] = origin
        if listed and viewing.stimulus not in listed:
            faults.append(
                f"{origin}: stimulus '{viewing.stimulus}' is not in {stimuli_path.name}. "
                "Add it there, or correct the name."
            )
    parcels = table_file(root, "parcels")
    return Tables(
        tuple(viewings), stimuli, parcels=parcels if parcels.exists() else None, origins=origins
    )


def table_file(root: Path, name: str) -> Path:
    """`<name>.tsv`, or `<name>.csv` where a spreadsheet saved only that."""
    tsv, csv = root / f"{name}.tsv", root / f"{name}.csv"
    return csv if csv.exists() and not tsv.exists() else tsv


def read_stimuli(
    path: Path, faults: list[str]
) -> tuple[dict[str, Stimulus], dict[Viewing | str, str], set[str]]:
    """The sound rows of a stimuli.tsv, their origins, and every name that it lists."""
    stimuli: dict[str, Stimulus] = {}
    origins: dict[Viewing | str, str] = {}
    for origin, row in _rows(path, ("stimulus",), ("features_hz", "audio_track"), faults):
        name = row["stimulus"]
        try:
            if name in origins:
                raise InputError(f"'{name}' is listed already ({origins[name]}). Keep one row.")
            origins[name] = origin
            stimuli[name] = _stimulus(row, path.parent)
        except InputError as error:
            faults.append(f"{origin}: {error}")
    return stimuli, origins, {str(name) for name in origins}


def _rows(
    path: Path, required: Sequence[str], numeric: Sequence[str], faults: list[str]
) -> Iterator[tuple[str, Cells]]:
    """The origin and the filled cells of each row whose required and numeric cells are sound."""
    try:
        table = read_user_table(path, required)
    except InputError as error:
        faults.append(str(error))
        return
    if table.empty:
        faults.append(f"{path} has a header but no rows. Add them.")
    values = {key: numbers(table, key, path, faults) for key in numeric if key in table}
    for index, (line, cells) in enumerate(table.to_dict("index").items()):
        origin = f"{path}, line {line}"
        row: Cells = {key: cell for key, cell in cells.items() if cell.lower() not in BLANKS}
        # A subject may well be called NA, and an accent can be typed in two ways.
        row |= {key: cells[key] for key in required if cells[key] and key in NAMES}
        row |= {key: unicodedata.normalize("NFC", row[key]) for key in NAMES if key in row}
        row |= {key: float(column[index]) for key, column in values.items() if key in row}
        if empty := [key for key in required if key not in row]:
            faults.append(f"{origin}: {' and '.join(empty)} must be filled in.")
        elif not any(np.isnan(row[key]) for key in values if key in row):
            yield origin, row


def _path(root: Path, cell: str) -> Path:
    return root / Path(cell.strip().replace("\\", "/")).expanduser()


def _scan(row: Cells, root: Path, space: str | None) -> Scan:
    cell, key = row["bold"], None
    if inside := re.fullmatch(r"(.+?\.(?:h5|hdf5)):+(.+)", cell):
        cell, key = inside.groups()
    files = tuple(_path(root, part) for part in cell.split("|"))
    if len(files) > 2:
        raise InputError("bold names more than two files. Give one, or `left|right`.")
    extras = {key: _path(root, row[key]) for key in ("mask", "confounds", "censor") if key in row}
    return Scan(bold=surface_pair(files), key=key, space=row.get("space", space), **extras)


def surface_pair(files: tuple[Path, ...]) -> tuple[Path, ...]:
    """Left then right, where the names tell the hemisphere; one file implies its twin."""
    for mark, *sides in HEMISPHERES:
        if re.search(mark, files[0].name):
            twins = tuple(files[0].with_name(re.sub(mark, side, files[0].name)) for side in sides)
            if len(files) == 1:
                return twins
            if files[0] == twins[1]:
                return files[::-1]
    return files


def _stimulus(row: Cells, root: Path) -> Stimulus:
    def streams(prefix: str) -> dict[str, Path]:
        keys = [key for key in row if key.startswith(prefix) and key != "features_hz"]
        return {key.removeprefix(prefix): _path(root, row[key]) for key in keys}

    media = {k: _path(root, row[k]) for k in ("video", "audio", "transcript", "events") if k in row}
    features, hz, track = streams("features_"), row.get("features_hz"), row.get("audio_track")
    if features and (hz is None or hz <= 0):
        raise InputError("ready-made features need `features_hz`. Give their rows per second.")
    if track is not None and (track < 0 or track % 1):
        raise InputError(f"audio_track is {track:g}. Give the track's number, counted from 0.")
    split = row["split"].lower() if "split" in row else None
    if split not in (None, *SIDES):
        raise InputError(f"split is '{row['split']}'. Use one of: {', '.join(SIDES)}.")
    video = (media["video"],) if "video" in media else ()
    return Stimulus(
        name=row["stimulus"],
        group=row.get("group", row["stimulus"]),
        split=split,
        video=video,
        audio=(media["audio"],) if "audio" in media else video,
        audio_track=track,
        transcript=media.get("transcript"),
        events=streams("events_") | {key: media[key] for key in ("events",) if key in media},
        features=features,
        features_hz=hz if features else None,
    )
