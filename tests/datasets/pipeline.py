"""Run a mock study's cheap stages in this process."""

import numpy as np
import pytest
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.series import read_series
from neuroworld.config import parse_config
from neuroworld.datasets import studyforrest
from neuroworld.errors import InputError
from neuroworld.fmri.parcellate import write_subject
from neuroworld.fmri.parcels import fetch_atlas
from neuroworld.jobs.check import check_studies, open_studies
from neuroworld.samples.align import place, pool_to_bins
from neuroworld.settings import Job
from neuroworld.stimuli.events import event_features, read_events
from neuroworld.stimuli.media import frames_at
from neuroworld.stimuli.probe import stimulus_duration_s


def study_of(folder, dataset, with_backbones=False, **config):
    values = {"results": folder / "results", "datasets": {"study": dataset}, "horizons": [5]}
    config = parse_config(to_jsonable_python(values | config), "study.yaml")
    return open_studies(config, with_backbones)[0]


def tables_of(folder, dataset, **config):
    return study_of(folder, dataset, **config).tables


def summary_of(folder, dataset, **config):
    return check_studies([study_of(folder, dataset, **config)], with_backbones=False)


def faults_of(folder, dataset, **config):
    with pytest.raises(InputError) as error:
        summary_of(folder, dataset, **config)
    return str(error.value)


def series_of(study):
    """The series of every subject and run."""
    if study.tables.generated:
        studyforrest.prepare(study.settings, study.folder / "source/prepared.json", Job())
    atlas, series = (study.folder / "parcels.tsv", study.folder / "atlas/files.json"), {}
    fetch_atlas(study.atlas, *atlas, Job())
    for wildcard, subject in study.subjects.items():
        manifest = study.folder / f"bold/{wildcard}.json"
        write_subject(study.scans[wildcard], study.settings.parcellation, *atlas, manifest, Job())
        series |= {(subject, run): read_series(f) for run, f in read_manifests([manifest]).items()}
    return series


def brightness(stimulus):
    """At 2 Hz, with the stimulus's length where it has one."""
    if stimulus.features:
        values = np.load(stimulus.features["video"])[:, 0]
        return values, len(values) / 2
    if stimulus.events:
        events = read_events(stimulus.events["video"])
        return event_features(events, [("brightness", None)], None).values[:, 0, 0], None
    length_s = stimulus_duration_s(stimulus)
    frames = frames_at(stimulus.video, np.arange(0.25, length_s, 0.5), stimulus.clip_s)
    return np.array([frame.mean() for frame in frames]), length_s


def flashes_and_spikes(study):
    """For every viewing, the volume whose stimulus bin is brightest, and that of its spike."""
    tables, series = study.tables, series_of(study)
    streams = {name: brightness(stimulus) for name, stimulus in tables.stimuli.items()}
    flashes, spikes = [], []
    for viewing in tables.viewings:
        values = np.nanmean(series[viewing.subject, viewing.run].values, axis=1)
        stream, length_s = streams[viewing.stimulus]
        placement = place(viewing, len(values), length_s)
        bins, _ = pool_to_bins(stream, 2.0, placement, range(placement.count))
        flashes.append(placement.first + bins.argmax())
        spikes.append(placement.first + values[placement.first :][: placement.count].argmax())
    return flashes, spikes
