"""Faults between rows, and between the rows and the config, that show without opening a file."""

import re
from collections.abc import Iterator
from fnmatch import filter as matching

from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, grouped
from neuroworld.errors import listing
from neuroworld.settings import suggest


def run_faults(tables: Tables) -> Iterator[str]:
    by_tr = grouped(tables.viewings, lambda v: v.tr_s)
    if len(by_tr) > 1:
        found = "; ".join(f"{rows[0].tr_s} s ({tables.origin(rows[0])})" for rows in by_tr)
        yield f"the runs differ in TR: {found}. Correct it, or make one data set for each TR."
    for viewing in tables.viewings:
        if (viewing.stimulus_start_s or 0) < 0:
            yield f"{tables.origin(viewing)}: stimulus_start_s is negative. Use onset_s for a wait."
        if viewing.duration_s is not None and viewing.duration_s <= 0:
            yield f"{tables.origin(viewing)}: duration_s must be above 0. Correct it or clear it."
    runs = grouped(tables.viewings, lambda v: (v.subject, v.run))
    for rows in runs:
        run = f"run '{rows[0].run}' of subject '{rows[0].subject}'"
        if others := [v for v in rows if v.scan != rows[0].scan]:
            yield (
                f"{tables.origin(others[0])}: {run} has other files at {tables.origin(rows[0])}. "
                "Give each scan its own run name, or add a `session` column."
            )
        elif len(rows) > 1 and len({v.onset_s for v in rows} - {None}) < len(rows):
            yield (
                f"{tables.origin(rows[-1])}: {run} has {len(rows)} rows, without an onset_s of its "
                "own on each. Add the onsets, or remove the repeated row."
            )
    scans = (rows[0] for rows in runs)
    for first, *rest in grouped(scans, lambda v: (v.scan.bold, v.scan.key, v.scan.volume_files)):
        for viewing in rest:
            yield (
                f"{tables.origin(viewing)}: {viewing.scan.bold[0]} is also the scan of "
                f"{tables.origin(first)}. Clips of one scan share its subject and run name."
            )


def name_faults(tables: Tables) -> Iterator[str]:
    subjects = {viewing.subject for viewing in tables.viewings}
    groups = {stimulus.group for stimulus in tables.stimuli.values()}
    for kind, names in (("subjects", subjects), ("groups", groups)):
        for alike in grouped(sorted(names), str.casefold):
            if len(alike) > 1:
                yield f"the {kind} {listing(alike)} differ only in case. Spell each one way."
    for name in tables.modalities:
        if name in ("all", "none") or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
            yield (
                f"'{name}' cannot name a modality. Rename its column, with the letters a-z, "
                "digits, _ and -, and not `all` or `none`."
            )


def partition_faults(tables: Tables) -> Iterator[str]:
    stimuli = list(tables.stimuli.values())
    given = any(stimulus.split for stimulus in stimuli)
    for stimulus in stimuli:
        if given and not stimulus.split:
            yield f"{tables.origin(stimulus)}: split is empty. Fill it in on every row, or on none."
    for group in grouped(stimuli, lambda s: s.group):
        if len(partitions := {s.split for s in group if s.split}) > 1:
            yield (
                f"{tables.origin(group[-1])}: group '{group[0].group}' is in "
                f"{' and '.join(sorted(partitions))}. Put all of a group on one side."
            )


def split_faults(tables: Tables, settings: Dataset) -> Iterator[str]:
    given = any(stimulus.split for stimulus in tables.stimuli.values())
    known = ["random", *tables.holdouts, *(["given"] if given else [])]
    for name in settings.holdouts.keys() & {"random", "given"}:
        yield f"holdouts: '{name}' is the name of a built-in split. Choose another."
    for name in settings.splits or ():
        if name not in known:
            yield f"splits: this study has no split '{name}': {suggest(name, known)}"
        elif name in tables.holdouts:
            for partition, patterns in tables.holdouts[name]:
                if not any(matching(tables.stimuli, pattern) for pattern in patterns):
                    yield (
                        f"splits: no stimulus matches the {partition} side of '{name}' "
                        f"({listing(patterns)}). Correct the pattern, or use another split."
                    )
