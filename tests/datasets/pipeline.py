"""Run a mock study's cheap stages in this process."""

import numpy as np
import pytest
from neuroworld.plan import data as plan_data
from neuroworld.plan import fmri as plan_fmri
from neuroworld.plan.check import check_project, open_or_list_faults
from neuroworld.stages import fetch_atlas, parcellate, studyforrest
from neuroworld.stages.job import Job
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.series import read_series
from neuroworld.config import parse_config
from neuroworld.errors import InputError
from neuroworld.samples.align import place, pool_to_bins
from neuroworld.stimuli.events import event_features, read_events
from neuroworld.stimuli.media import frames_at
from neuroworld.stimuli.probe import stimulus_duration_s


def project_of(folder, dataset, targets=(), **config):
    values = {"results": folder / "results", "datasets": {"study": dataset}, "horizons": [5]}
    config = parse_config(to_jsonable_python(values | config), "study.yaml")
    return open_or_list_faults(config, targets)


def tables_of(folder, dataset, **config):
    return project_of(folder, dataset, **config).studies["study"].tables


def summary_of(folder, dataset, **config):
    return check_project(project_of(folder, dataset, **config), models=())


def faults_of(folder, dataset, **config):
    with pytest.raises(InputError) as error:
        summary_of(folder, dataset, **config)
    return str(error.value)


def run_stage(stage, recipe, inputs, outputs):
    stage.run(Job(to_jsonable_python(recipe.settings), "code", inputs, outputs))


def series_of(project):
    """The series of every subject and run."""
    study = project.studies["study"]
    if study.tables.generated:
        prepared = {"manifest": study.folder / "source/prepared.json"}
        run_stage(studyforrest, plan_data.source(project, "study"), {}, prepared)
    atlas = {"parcels": study.folder / "parcels.tsv", "atlas": study.folder / "atlas/files.json"}
    run_stage(fetch_atlas, plan_fmri.atlas(project, "study"), {}, atlas)
    inputs, series = {name: [path] for name, path in atlas.items()}, {}
    for wildcard, subject in study.subjects.items():
        manifest = study.folder / f"bold/{wildcard}.json"
        recipe = plan_fmri.series(project, "study", wildcard)
        run_stage(parcellate, recipe, inputs, {"manifest": manifest})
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


def flashes_and_spikes(project):
    """For every viewing, the volume whose stimulus bin is brightest, and that of its spike."""
    tables, series = project.studies["study"].tables, series_of(project)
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
