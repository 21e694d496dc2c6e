"""The `table` layout: runs.tsv and stimuli.tsv in the study's folder."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from neuroworld.artefacts.features import LONGEST_S
from neuroworld.artefacts.rows import PARTITIONS, Scan, Stimulus, Viewing
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.artefacts.user_table import BLANKS, numbers, read_user_table
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, collecting
from neuroworld.datasets.timing import scan_timing
from neuroworld.errors import InputError, listing
from neuroworld.fmri.spaces import ARRAY_SUFFIXES, data_file

NAMES = ("subject", "session", "run", "stimulus", "group")
Cells = dict[str, Any]
Notes = tuple[str, ...]


class Line(NamedTuple):
    origin: str
    cells: Cells  # only those that are filled in
    valid: bool  # its required and numeric cells are


class Columns(NamedTuple):
    required: Sequence[str]
    numeric: Sequence[str]
    others: Sequence[str]
    prefixes: tuple[str, ...] = ()

    def has(self, name: str) -> bool:
        known = (*self.required, *self.numeric, *self.others)
        return name in known or name.startswith(self.prefixes)


TIMES = ("onset_s", "stimulus_start_s", "duration_s")
EXTRAS = ("mask", "confounds", "censor")
MEDIA = ("video", "audio", "transcript", "events")
RUNS = Columns(
    ("subject", "run", "stimulus", "bold"), ("tr", *TIMES), ("session", "space", *EXTRAS)
)
STIMULI = Columns(
    ("stimulus",),
    ("features_hz", "audio_track", "length_s"),
    ("group", "split", *MEDIA),
    ("features_", "events_"),
)
NEVER_SILENT = ("session", "length_s")  # without these, a study is the same or is refused
ENDINGS = r"s|in|sec(ond)?|m(illi)?s(ec(ond)?)?|min(ute)?|tr|vol(ume)?|frame|time|file(name)?|path"
PLAYED = "(stim(ulus)?|movie|film|video|audio|story|clip)"
SYNONYMS = {
    "onset_s": f"{PLAYED}?onset|{PLAYED}delay|start",
    "stimulus_start_s": f"{PLAYED}(start|offset)",
    "duration_s": f"{PLAYED}?(duration|dur)",
    "tr": "repetitiontime",
    "confounds": "confound|regressor",
    "censor": "outlier|censoring",
    "mask": "brainmask",
    "transcript": "subtitle",
    "group": "groupid",
    "split": "partition",
}
MISPLACED = {  # a column, its table and the other one
    "split": ("stimuli", "runs"),
    **dict.fromkeys(("onset_s", "stimulus_start_s"), ("runs", "stimuli")),
}
STREAMS = {"features_": ("feat", (".npy",)), "events_": ("event", (".tsv", ".csv"))}
HEMISPHERES = ((r"^[lr]h\.", "lh.", "rh."), (r"hemi-[LR]", "hemi-L", "hemi-R"))


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    root = settings.root_folder
    stimuli_path, parcels = _table_file(root, "stimuli"), _table_file(root, "parcels")
    listed, stimulus_columns = read_stimuli(stimuli_path, faults)
    lines, notes = read_lines(_table_file(root, "runs"), RUNS, faults)
    given = {"runs": {key for line in lines for key in line.cells}, "stimuli": stimulus_columns}
    for column, (right, wrong) in MISPLACED.items():
        if column in given[wrong] - given[right]:
            faults.append(
                f"{_table_file(root, wrong)}: the column '{column}' would be ignored. Move it to "
                f"{_table_file(root, right).name}, or rename it."
            )
    named = (line.cells["subject"] for line in lines if "subject" in line.cells)
    subjects = set(settings.chosen(named, faults))
    timing = cache(partial(scan_timing, settings=settings))
    viewings, origins = [], dict(listed.origins)
    for origin, row, valid in lines:
        if not valid or row["subject"] not in subjects:
            continue
        if listed.origins and row["stimulus"] not in listed.origins:
            faults.append(
                f"{origin}: stimulus '{row['stimulus']}' is not in {stimuli_path.name}. "
                "Add it there, or correct the name."
            )
        with collecting(faults, origin):
            extras = {key: _path(root, row[key]) for key in EXTRAS if key in row}
            space = row.get("space", settings.space)
            scan = named_scan(row["bold"].split("|"), root, space=space, **extras)
            viewing = Viewing(
                subject=row["subject"],
                run="_".join(row[key] for key in ("session", "run") if key in row),
                stimulus=row["stimulus"],
                scan=scan,
                **timing(scan.bold[0], row.get("tr")),
                **{key: row[key] for key in TIMES if key in row},
            )
            viewings.append(viewing)
            origins[viewing] = origin
    return Tables(
        tuple(viewings),
        listed.stimuli,
        parcels=parcels if os.path.lexists(parcels) else None,
        notes=(*notes, *listed.notes),
        origins=origins,
    )


def read_stimuli(path: Path, faults: list[str]) -> tuple[Tables, set[str]]:
    """The valid rows of a stimuli.tsv, with every name in `origins`; and its filled columns."""
    lines, notes = read_lines(path, STIMULI, faults)
    listed = Tables((), {}, notes=notes)
    for origin, row, valid in lines:
        if (name := row.get("stimulus")) is None:
            continue
        with collecting(faults, origin):
            if (first := listed.origins.setdefault(name, origin)) != origin:
                raise InputError(f"'{name}' is listed already ({first}). Keep one row.")
            if valid:
                listed.stimuli[name] = stimulus_of(row, path.parent)
    return listed, {key for line in lines for key in line.cells}


def read_lines(path: Path, columns: Columns, faults: list[str]) -> tuple[list[Line], Notes]:
    try:
        table = read_user_table(path, columns.required)
    except InputError as error:
        faults.append(str(error))
        return [], ()
    if table.empty:
        faults.append(f"{path} has a header but no rows. Add them.")
    # `Onset (s)` is `onset_s`, unless that column is there too.
    joined = {name: re.sub(r"[\s()\[\]]+", "_", name).strip("_") for name in table.columns}
    table = table.rename(columns={old: new for old, new in joined.items() if new not in table})
    table = table.loc[:, ~table.columns.duplicated()]
    faults += misspelt_columns(path, table, columns)
    values = {key: numbers(table, key, path, faults) for key in columns.numeric if key in table}
    lines = []
    for index, (line, text) in enumerate(table.to_dict("index").items()):
        origin = f"{path}, line {line}"
        cells: Cells = {key: cell for key, cell in text.items() if cell.lower() not in BLANKS}
        # A subject may well be called NA.
        cells |= {key: text[key] for key in columns.required if key in NAMES and text[key]}
        cells |= {key: plain_name(cells[key]) for key in NAMES if key in cells}
        cells |= {key: float(column[index]) for key, column in values.items() if key in cells}
        if empty := [key for key in columns.required if key not in cells]:
            faults.append(f"{origin}: {' and '.join(empty)} must be filled in.")
        unread = any(math.isnan(cells[key]) for key in values if key in cells)
        lines.append(Line(origin, cells, valid=not (empty or unread)))
    others = [f"'{name}'" for name in table if not columns.has(name)]
    return lines, (f"These columns of {path.name} are ignored: {listing(others)}.",) * bool(others)


def plain_name(name: str) -> str:
    """One spelling for accents and spaces, each of which can be typed in several ways."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def misspelt_columns(path: Path, table: pd.DataFrame, columns: Columns) -> list[str]:
    """Columns that would be ignored, but seem to be meant as one that changes the result."""
    absent = [name for name in (*columns.numeric, *columns.others) if name not in table]
    faults = []
    for name in (str(name) for name in table if not columns.has(str(name))):
        cells = table[name].str.lower()
        meant = [known for known in absent if known not in NEVER_SILENT and _resembles(name, known)]
        if not cells.str.contains(r"\.\d?[a-z]").any():  # it names no file
            meant = [known for known in meant if known not in (*EXTRAS, *MEDIA)]
        if cells.str.contains(r"\d:\d\d|\d-\d\d-\d").any() and "onset" not in name:
            meant = [known for known in meant if known != "onset_s"]  # the scan's time of day
        for prefix, (word, suffixes) in STREAMS.items():
            if prefix in columns.prefixes and word in name and cells.str.endswith(suffixes).any():
                meant = [f"{prefix}<name>"]
        if meant and not cells.isin(BLANKS).all():
            unit = ", with times in seconds" * (meant[0] in ("tr", "duration", *TIMES))
            faults.append(
                f"{path}: the column '{name}' would be ignored. If it is '{meant[0]}', name it "
                f"so{unit}; if not, give it a less similar name."
            )
    return faults


def _resembles(name: str, known: str) -> bool:
    """Another unit or spelling, a common synonym, or a slip of the keys."""
    typed, stem = (re.sub(r"[\W_]", "", text) for text in (name, known.removesuffix("_s")))
    if re.fullmatch(f"({stem}|{SYNONYMS.get(known, stem)})({ENDINGS})*", typed):
        return True
    spellings = (stem, known.replace("_", ""))
    # One letter more or less makes another word of a short name, as `task` of `mask`.
    alike = [s for s in spellings if len(stem) > 4 and abs(len(s) - len(typed)) <= len(s) // 3]
    slip = get_close_matches(typed, alike, cutoff=0.8) or sorted(typed) in map(sorted, spellings)
    return typed[:1] == stem[0] and bool(slip)


def _table_file(root: Path, name: str) -> Path:
    """`<name>.tsv`, or `<name>.csv` where a spreadsheet saved only that."""
    tsv, csv = root / f"{name}.tsv", root / f"{name}.csv"
    return csv if csv.exists() and not tsv.exists() else tsv


def _path(root: Path, cell: str) -> Path:
    # Path's own method raises on a file name that merely starts with a tilde.
    return root / os.path.expanduser(cell.strip().replace("\\", "/"))  # noqa: PTH111


def named_scan(names: Sequence[str], root: Path, **details: Any) -> Scan:
    """From one file, `file.h5:key`, or one or both files of a surface pair."""
    inside = re.fullmatch(r"(.+?\.(?:h5|hdf5)):+(.+)", names[0])
    first, key = inside.groups() if inside else (names[0], None)
    files = tuple(data_file(_path(root, name)) for name in (first, *names[1:]))
    array = any(file.name.lower().endswith(ARRAY_SUFFIXES) for file in files)
    if len(files) > (1 if array else 2):
        remedy = "Join their columns in one array" if array else "Give one, or a left and a right"
        raise InputError(f"{listing(files)} cannot make one run. {remedy}.")
    return Scan(bold=files if array else surface_pair(files), key=key, **details)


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


def stimulus_of(row: Cells, root: Path) -> Stimulus:
    def streams(prefix: str) -> dict[str, Path]:
        keys = [key for key in row if key.startswith(prefix) and key != "features_hz"]
        return {key.removeprefix(prefix): _path(root, row[key]) for key in keys}

    media = {k: _path(root, row[k]) for k in MEDIA if k in row}
    features, hz, track = streams("features_"), row.get("features_hz"), row.get("audio_track")
    if features and (hz is None or hz <= 0):
        raise InputError("ready-made features need `features_hz`. Give their rows per second.")
    if track is not None and (track < 0 or track % 1):
        raise InputError(f"audio_track is {track:g}. Give the track's number, counted from 0.")
    if not 0 < row.get("length_s", 1) <= LONGEST_S:
        raise InputError(f"length_s must be seconds, from above 0 to the limit of {LONGEST_S:,}.")
    split = row["split"].lower() if "split" in row else None
    if split not in (None, *PARTITIONS):
        raise InputError(f"split is '{row['split']}'. Use one of: {', '.join(PARTITIONS)}.")
    video = (media["video"],) if "video" in media else ()
    return Stimulus(
        name=row["stimulus"],
        group=row.get("group") or row["stimulus"],
        split=split,
        video=video,
        audio=(media["audio"],) if "audio" in media else video,
        audio_track=track,
        transcript=media.get("transcript"),
        events=streams("events_") | {key: media[key] for key in ("events",) if key in media},
        features=features,
        features_hz=hz if features else None,
        length_s=row.get("length_s"),
    )


def write_tables(
    viewings: list[Viewing], stimuli: list[Stimulus], outputs: dict[str, Path]
) -> None:
    """Write out the two tables of any layout, for users to see how it was read."""
    rows = {"runs": map(_run_cells, viewings), "stimuli": map(_stimulus_cells, stimuli)}
    for name, cells in rows.items():
        table = pd.DataFrame(cells).dropna(axis="columns", how="all")
        write_tsv(outputs[name], table.rename(columns={"name": "stimulus", "tr_s": "tr"}))


def _run_cells(viewing: Viewing) -> Cells:
    row = viewing.model_dump(mode="json")
    scan = row.pop("scan")
    bold, key, extent = "|".join(scan.pop("bold")), scan.pop("key"), scan.pop("volume_files")
    if extent:
        bold += f"/{extent[0]}.npy to {extent[1] - 1}.npy"
    return row | {"bold": f"{bold}:{key}" if key else bold} | scan


def _stimulus_cells(stimulus: Stimulus) -> Cells:
    row = stimulus.model_dump(mode="json")
    for kind in ("video", "audio"):
        row[kind] = " to ".join(row[kind][:1] + row[kind][1:][-1:]) or None
    for kind in ("events", "features"):
        row |= {f"{kind}_{modality}": path for modality, path in row.pop(kind).items()}
    return row
