"""Put beside a model's weights all else that using it takes."""

from pathlib import Path
from typing import Any

from neuroworld.artefacts.calibration import write_calibration
from neuroworld.artefacts.description import Description, write_description
from neuroworld.artefacts.features import read_features_provenance
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.samples import read_samples
from neuroworld.hardware import choose_device
from neuroworld.models.base import load
from neuroworld.settings import Job
from neuroworld.trained import folder as files
from neuroworld.trained.intervals import calibrate


def write_folder(
    study: dict[str, Any],
    ready_made_hz: dict[str, float],
    inputs: dict[str, Any],
    outputs: dict[str, Path],
    job: Job,
) -> None:
    """`study` has the fields of `Description` that the weights do not tell."""

    def source(modality: str) -> dict[str, Any]:
        if modality in ready_made_hz:
            return {"ready_made_hz": ready_made_hz[modality]}
        manifests = (path for path in inputs["features"] if path.parent.name == modality)
        made = read_features_provenance(next(iter(read_manifests(manifests).values())))
        return {"events": made["columns"]} if "columns" in made else {"weights": made["weights"]}

    model = load(inputs["weights"], choose_device(job.compute))
    calibration = calibrate(model, read_samples(inputs["val"]))
    write_calibration(outputs["calibration"], calibration, job.provenance)
    copies = {files.SCALERS: inputs["scalers"], files.PARCELS: inputs["parcels"]}
    files.copy_into(outputs["description"].parent, copies, read_manifests([inputs["atlas"]]))
    description = Description(
        model=model.name,
        subjects=list(model.info.subjects),
        adapted=[],
        tr_s=model.info.tr_s,
        lag_tr=model.info.lag_tr,
        parcels=model.info.parcels,
        modalities={name: source(name) for name in model.info.modalities},
        **study,
    )
    provenance = {key: value for key, value in job.provenance.items() if key != "settings"}
    write_description(outputs["description"], description, provenance)
