"""Split, clean, scale and align one data set."""

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.samples import write_samples
from neuroworld.artefacts.scalers import write_scalers
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.samples.assemble import assemble
from neuroworld.samples.settings import Assembly
from neuroworld.samples.streams import Stream
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    plan = Assembly(**job.settings["assembly"])
    series = {
        (subject, run): path
        for subject, manifest in zip(job.settings["subjects"], job.inputs["series"], strict=True)
        for run, path in read_manifests([manifest]).items()
    }
    streams = {modality: _streams(job, plan, modality) for modality in job.settings["modalities"]}
    sides, scalers = assemble(plan, series, streams, list(read_tsv(job.input("parcels")).network))
    for side, samples in sides.items():
        write_samples(job.outputs[side], samples, job.provenance)
    write_scalers(job.outputs["scalers"], scalers, job.provenance)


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
