"""The `studyforrest` layout: open parcel series of Forrest Gump, with its annotations as events."""

from pathlib import Path

from neuroworld.artefacts.rows import Scan, Side, Stimulus, Viewing
from neuroworld.datasets.forrest_files import (
    MODALITIES,
    RUNS,
    SUBJECTS,
    TR_S,
    VOLUMES,
    events_file,
    series_file,
    upstream_files,
)
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, listing
from neuroworld.errors import InputError

LAG_TR = 1
SHARED_S = 16.0  # consecutive runs show this much of the same film; each keeps half
SPLITS: dict[int, Side] = {6: "val", 7: "test", 8: "test"}
NOTES = (
    "The series were detrended and z-scored over whole runs before their release.",
    "Emotion ratings and speech rate were annotated with hindsight.",
)


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    source, subjects = folder / "source", settings.chosen(SUBJECTS, faults)
    if settings.root:
        files = (settings.root_folder / name for name in upstream_files(subjects))
        if missing := [path for path in files if not path.is_file()]:
            raise InputError(
                f"root: these upstream files are not there: {listing(missing, 5)}. Point `root` at "
                "the folder that holds both repositories, or remove it to download them."
            )
    viewings = []
    for subject in subjects:
        for run in RUNS:
            start_s = 0.0 if run == RUNS[0] else SHARED_S / 2
            end_s = VOLUMES[run] * TR_S - (0.0 if run == RUNS[-1] else SHARED_S / 2)
            viewings.append(
                Viewing(
                    subject=subject,
                    run=f"run-{run}",
                    stimulus=f"part-{run}",
                    scan=Scan(bold=(series_file(source, subject, run),)),
                    tr_s=TR_S,
                    onset_s=start_s,
                    stimulus_start_s=start_s,
                    duration_s=end_s - start_s,
                )
            )
    stimuli = {
        f"part-{run}": Stimulus(
            name=f"part-{run}",
            group=f"part-{run}",
            split=SPLITS.get(run, "train"),
            events={modality: events_file(source, modality, run) for modality in MODALITIES},
        )
        for run in RUNS
    }
    parcels = source / "parcels.tsv"
    return Tables(
        tuple(viewings), stimuli, parcels=parcels, lag_tr=LAG_TR, generated=True, notes=NOTES
    )
