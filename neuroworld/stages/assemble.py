"""Split, clean, scale and align one data set."""

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.samples import write_samples
from neuroworld.artefacts.scalers import write_scalers
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.samples.assemble import SeriesFiles, Streams, assemble
from neuroworld.samples.settings import Assembly
from neuroworld.samples.streams import Stream
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    plan, series, streams = sources(job)
    sides, scalers = assemble(plan, series, streams, list(read_tsv(job.input("parcels")).network))
    for side, samples in sides.items():
        write_samples(job.outputs[side], samples, job.provenance)
    write_scalers(job.outputs["scalers"], scalers, job.provenance)


def sources(job: Job) -> tuple[Assembly, SeriesFiles, Streams]:
    """What a split is assembled from."""
    plan = Assembly(**job.settings["assembly"])
    series = {
        (subject, run): path
        for subject, manifest in zip(job.settings["subjects"], job.inputs["series"], strict=True)
        for run, path in read_manifests([manifest]).items()
    }
    return plan, series, {name: _streams(job, plan, name) for name in job.settings["modalities"]}


def _streams(job: Job, plan: Assembly, modality: str) -> dict[str, Stream]:
    stimuli = plan.stimuli.values()
    manifests = [path for path in job.inputs["features"] if path.parent.name == modality]
    open_ended = modality == "text" or any(modality in stimulus.events for stimulus in stimuli)
    extracted = read_manifests(manifests).items()
    return {name: Stream(path, open_ended=open_ended) for name, path in extracted} | {
        stimulus.name: Stream(stimulus.features[modality], stimulus.features_hz)
        for stimulus in stimuli
        if modality in stimulus.features
    }
