"""Put beside a model's weights all else that using it takes."""

from typing import Any

from neuroworld.artefacts.calibration import write_calibration
from neuroworld.artefacts.description import Description, write_description
from neuroworld.artefacts.features import read_features_provenance
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.samples import read_samples
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.stages.job import Job
from neuroworld.trained import folder as files
from neuroworld.trained.intervals import calibrate

AS_PLANNED = ("data", "atlas", "from_images", "parcellation", "cleaning", "features")


def run(job: Job) -> None:
    model = load(job.input("weights"), choose_device(job.compute))
    calibration = calibrate(model, read_samples(job.input("val")))
    write_calibration(job.outputs["calibration"], calibration, job.provenance)
    copies = {files.SCALERS: job.input("scalers"), files.PARCELS: job.input("parcels")}
    files.copy_into(job.outputs["description"].parent, copies, read_manifests(job.inputs["atlas"]))
    description = Description(
        model=model.name,
        subjects=list(model.shape.subjects),
        adapted=[],
        tr_s=model.shape.tr_s,
        lag_tr=model.shape.lag_tr,
        parcels=model.shape.parcels,
        modalities={name: _source(job, name) for name in model.shape.modalities},
        **{name: job.settings[name] for name in AS_PLANNED},
    )
    provenance = {key: value for key, value in job.provenance.items() if key != "settings"}
    write_description(job.outputs["description"], description, provenance)


def _source(job: Job, modality: str) -> dict[str, Any]:
    if modality in job.settings["ready_made_hz"]:
        return {"ready_made_hz": job.settings["ready_made_hz"][modality]}
    manifests = [path for path in job.inputs["features"] if path.parent.name == modality]
    made = read_features_provenance(next(iter(read_manifests(manifests).values())))
    return {"events": made["columns"]} if "columns" in made else {"weights": made["weights"]}
