"""Turn one modality's annotation tables into features, with the same columns for all stimuli."""

from neuroworld.artefacts.features import write_features
from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import slug
from neuroworld.stages.job import Job
from neuroworld.stimuli.events import event_columns, event_features, read_events
from neuroworld.stimuli.probe import stimulus_duration_s


def run(job: Job) -> None:
    modality, manifest = job.settings["modality"], job.outputs["manifest"]
    stimuli = [Stimulus(**fields) for fields in job.settings["stimuli"]]
    tables = [read_events(stimulus.events[modality]) for stimulus in stimuli]
    columns = event_columns(tables)
    provenance = {"modality": modality, "code": job.code, "columns": columns}
    files = {}
    for stimulus, events in zip(stimuli, tables, strict=True):
        files[stimulus.name] = manifest.with_name(f"{slug(stimulus.name)}.safetensors")
        features = event_features(events, columns, stimulus_duration_s(stimulus))
        write_features(files[stimulus.name], features, provenance)
    write_manifest(manifest, files, job.provenance | {"columns": columns})
