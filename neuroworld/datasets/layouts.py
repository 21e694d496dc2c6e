"""Read any layout into the two tables, and find the faults that show without opening a scan.

A layout is a module of this package, with a row in `settings.LAYOUTS` and a function
`read(settings, folder, faults) -> Tables`. It leaves out a faulty row and adds the fault to
`faults`, so that all are listed together. Every job reads the tables, so no image is opened.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import filter as matching
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from neuroworld.artefacts.rows import Viewing
from neuroworld.artefacts.store import file_stamp
from neuroworld.datasets.settings import LAYOUTS, Dataset
from neuroworld.datasets.tables import Tables, cached, grouped
from neuroworld.errors import InputError, listing, raise_faults
from neuroworld.samples.align import intended_hz
from neuroworld.settings import suggest
from neuroworld.stimuli.settings import BACKBONES, MODALITY_NAME, source_kind, stimulus_sources

SOURCES = "a video, audio, transcript, events or features_<name> file"


def recognise(folder: Path) -> str:
    """The layout of a study's folder."""
    for name, layout in LAYOUTS.items():
        if any(next(folder.glob(pattern), None) for pattern in layout.marks):
            return name
    raise InputError(
        f"{folder} has no runs.tsv, and is not fMRIPrep's output or a known data set. Name such a "
        "folder."
    )


def read_tables(
    settings: Dataset, folder: Path, transcribe: bool = False, extra: Mapping[str, str] = {}
) -> Tables:
    """The study's tables, or one error with all their faults. `folder` holds its results."""
    tables, faults = tables_and_faults(settings, folder, transcribe, extra)
    raise_faults(faults)
    return tables


def tables_and_faults(
    settings: Dataset, folder: Path, transcribe: bool, extra: Mapping[str, str] = {}
) -> tuple[Tables, list[str]]:
    """The valid rows, and the faults found on the way."""
    faults: list[str] = []
    try:
        if settings.root and not settings.root_folder.is_dir():
            raise InputError(f"root: there is no folder {settings.root_folder}. Correct the path.")
        layout = import_module(f"neuroworld.datasets.{settings.layout}")
        tables: Tables = layout.read(settings, folder.absolute(), faults)
    except InputError as error:
        return Tables((), {}), [*faults, str(error)]
    return completed(replace(tables, transcribe=transcribe, extra=extra), settings, folder, faults)


def completed(
    tables: Tables, settings: Dataset, folder: Path, faults: list[str]
) -> tuple[Tables, list[str]]:
    """Apply the config's choices to rows as they were read, and add the rows' faults."""
    tables = replace(tables, holdouts=tables.holdouts | settings.holdouts)
    faults += _run_faults(tables)
    tables = _viewed(tables)
    if tables.viewings:
        if settings.tr not in (None, tr_s := tables.viewings[0].tr_s):
            tables = tables.noting(f"The runs' own TR of {tr_s:g} s is used, not the config's.")
        tables = _choose_modalities(_exact_rates(tables, tr_s), settings.modalities, folder, faults)
    faults += [*_name_faults(tables), *_partition_faults(tables)]
    if not tables.generated:
        tables = _viewed(_drop_absent(tables, settings.partial, faults))
    if not tables.viewings and not faults:
        faults.append(
            f"{settings.root_folder} holds no run that has all its files, in the "
            f"{settings.layout} layout. Check `root` and `layout`, or fetch the files."
        )
    # A split's stimuli may be missing only because faulty rows were left out.
    return tables, faults or list(_split_faults(tables, settings))


def _exact_rates(tables: Tables, tr_s: float) -> Tables:
    stimuli = {
        name: row.model_copy(update={"features_hz": intended_hz(row.features_hz, tr_s)})
        for name, row in tables.stimuli.items()
        if row.features_hz
    }
    return replace(tables, stimuli=tables.stimuli | stimuli)


def _viewed(tables: Tables) -> Tables:
    """Only stimuli that are viewed, and only viewings of known stimuli, in a fixed order."""
    viewings = sorted(
        (v for v in tables.viewings if v.stimulus in tables.stimuli),
        key=lambda v: (v.subject, v.run, v.onset_s or 0),
    )
    names = sorted({viewing.stimulus for viewing in viewings})
    return replace(tables, viewings=tuple(viewings), stimuli={n: tables.stimuli[n] for n in names})


def _choose_modalities(
    tables: Tables, wanted: tuple[str, ...] | None, folder: Path, faults: list[str]
) -> Tables:
    """Fill in `modalities`: those that the config names, or else all that some stimulus has."""
    if wanted == ():
        return tables
    stimuli = list(tables.stimuli.values())
    tracks = [s.audio[0] for s in stimuli if s.audio and source_kind(s, "audio") == "media"]
    heard = "audio" in map(tables.input_of, wanted or ["audio"]) or tables.transcribe
    notes = []
    if heard and not tables.generated and not _any_sound(tracks, folder):
        notes.append("No movie has sound.")
        stimuli = [stimulus.model_copy(update={"audio": ()}) for stimulus in stimuli]
        tables = replace(tables, stimuli={stimulus.name: stimulus for stimulus in stimuli})
    sources = {s.name: stimulus_sources(s, tables.transcribe, tables.extra) for s in stimuli}
    names = {name for files in sources.values() for name in files}
    found = [name for name in BACKBONES if name in names] + sorted(names - set(BACKBONES))
    for name in wanted or ():
        if name not in found:
            known = tables.input_of(name) in BACKBONES
            hint = "remove it, or add the files" if known else suggest(name, found)
            faults.append(f"modalities: no stimulus has '{name}': {hint}")
    for name, kind in tables.extra.items():
        if any(source_kind(stimulus, name) != "media" for stimulus in stimuli):
            faults.append(f"'{name}' names both a column and one of features.extra. Rename one.")
        elif name not in found and not wanted:
            notes.append(f"'{name}' is left out, since no stimulus has a file of its {kind}.")
    chosen = tuple(name for name in found if name in (wanted or found))
    for name in chosen:
        having = [s for s in stimuli if name in sources[s.name]]
        if len(kinds := grouped(having, partial(source_kind, modality=name))) > 1:
            mix = " but ".join(f"{source_kind(k[0], name)} at {tables.origin(k[0])}" for k in kinds)
            faults.append(f"'{name}' comes from {mix}. Use one kind, or rename the column.")
        if lacking := [s.name for s in stimuli if name not in sources[s.name]]:
            notes.append(f"No {name} for {listing(lacking, 8)}: it is masked there.")
    if not found and not wanted:
        faults.append(
            f"{tables.origin(stimuli[0])}: neither this stimulus nor any other has {SOURCES}. "
            "Add those columns, or set `modalities: []` to forecast from the fMRI alone."
        )
    faults += [
        f"{tables.origin(s)}: '{s.name}' has none of the modalities in use. Give it {SOURCES}."
        for s in stimuli
        if chosen and not sources[s.name].keys() & set(chosen)
    ]
    return replace(tables, modalities=chosen).noting(*notes)


def _any_sound(files: list[Path], folder: Path) -> bool:
    """False only if the files that are there are all silent; `check` names unreadable ones."""
    stamps = {str(path): file_stamp(path) for path in files if path.is_file()}

    def listen() -> bool:
        from neuroworld.stimuli.probe import probe

        with suppress(InputError):
            return any(probe(Path(path)).audio_tracks for path in stamps)
        return True

    return not stamps or bool(cached(folder, "sound", stamps, listen))


def _run_faults(tables: Tables) -> Iterator[str]:
    by_tr = grouped(tables.viewings, lambda v: v.tr_s)
    if len(by_tr) > 1:
        found = "; ".join(f"{rows[0].tr_s} s ({tables.origin(rows[0])})" for rows in by_tr)
        yield f"the runs differ in TR: {found}. Correct it, or make one data set for each TR."
    for viewing in tables.viewings:
        if (viewing.stimulus_start_s or 0) < 0:
            yield f"{tables.origin(viewing)}: stimulus_start_s is negative. Use onset_s for a wait."
        if viewing.duration_s is not None and viewing.duration_s <= 0:
            yield f"{tables.origin(viewing)}: duration_s must be above 0. Correct it or clear it."
    for rows in (runs := tables.runs):
        run = f"run '{rows[0].run}' of subject '{rows[0].subject}'"
        if others := [v for v in rows if v.scan != rows[0].scan]:
            yield (
                f"{tables.origin(others[0])}: {run} has other files at {tables.origin(rows[0])}. "
                "Give each scan its own run name, or add a `session` column."
            )
        elif len(rows) > 1 and len({v.onset_s for v in rows} - {None}) < len(rows):
            yield (
                f"{tables.origin(rows[-1])}: {run} has {len(rows)} rows, without an onset_s on "
                "each. Add the onsets, or remove the repeated row."
            )
    scans = (rows[0] for rows in runs)
    for first, *rest in grouped(scans, lambda v: (v.scan.bold, v.scan.key, v.scan.volume_files)):
        for viewing in rest:
            yield (
                f"{tables.origin(viewing)}: {viewing.scan.bold[0]} is also the scan of "
                f"{tables.origin(first)}. Clips of one scan share its subject and run name."
            )


def _name_faults(tables: Tables) -> Iterator[str]:
    subjects = {viewing.subject for viewing in tables.viewings}
    groups = {stimulus.group for stimulus in tables.stimuli.values()}
    for kind, names in (("subjects", subjects), ("groups", groups)):
        for alike in grouped(sorted(names), str.casefold):
            if len(alike) > 1:
                yield f"the {kind} {listing(alike)} differ only in case. Spell each one way."
    for name in tables.modalities:
        if not MODALITY_NAME.fullmatch(name):
            yield (
                f"'{name}' cannot name a modality. Rename its column, with the letters a-z, "
                "digits, _ and -, and not `all` or `none`."
            )


def _partition_faults(tables: Tables) -> Iterator[str]:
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


def _split_faults(tables: Tables, settings: Dataset) -> Iterator[str]:
    given = any(stimulus.split for stimulus in tables.stimuli.values())
    known = ["random", "cv", *tables.holdouts, *(["given"] if given else [])]
    for name in settings.holdouts.keys() & {"random", "given", "cv"}:
        yield f"holdouts: '{name}' is the name of a built-in split. Choose another."
    for name in settings.splits or ():
        if name not in known:
            yield f"splits: this study has no split '{name}': {suggest(name, known)}"
        elif name in tables.holdouts:
            for partition, patterns in tables.holdouts[name]:
                if not any(p in tables.stimuli or matching(tables.stimuli, p) for p in patterns):
                    yield (
                        f"splits: no stimulus matches the {partition} side of '{name}' "
                        f"({listing(patterns)}). Correct the pattern, or use another split."
                    )


def _drop_absent(tables: Tables, partial: bool, faults: list[str]) -> Tables:
    """Keep the viewings whose files are all there; the others are faults unless `partial`."""
    present = cache(lambda path: path in tables.held or path.is_file())
    absent = [(row, path) for row, path in tables.needed_files() if not present(path)]
    lost = {row if isinstance(row, Viewing) else row.name for row, _ in absent}
    kept = tuple(v for v in tables.viewings if v not in lost and v.stimulus not in lost)
    origins = dict.fromkeys(tables.unread, "root") | {p: tables.origin(r) for r, p in absent[::-1]}
    if partial and origins:
        names = listing(sorted(path.name for path in origins), 5)
        note = f"Kept {len(kept)} runs; those that need these absent files are left out: {names}."
        return replace(tables, viewings=kept).noting(note)
    links = [path for path in sorted(origins) if path.is_symlink() and not path.exists()]
    for paths in grouped(sorted(origins.keys() - set(links)), origins.get):
        faults.append(
            f"{origins[paths[0]]}: there is no file {listing(paths, 3)}. Add it or correct the "
            "path; `partial: true` uses what is there."
        )
    if links:
        faults.append(
            f"these links have no content yet: {listing(links)}. Fetch them with `datalad get`, "
            "or set `partial: true` to use what is there."
        )
    return replace(tables, viewings=kept)
