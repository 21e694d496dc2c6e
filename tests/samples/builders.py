"""Small studies on disk, as the stages before `assemble` leave them."""

from pathlib import Path

import numpy as np

from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.series import Series, write_series
from neuroworld.samples.assemble import assemble
from neuroworld.samples.settings import Assembly
from neuroworld.samples.streams import Stream


def viewing(subject="01", run="1", stimulus="film", tr_s=1.5, **timing):
    scan = Scan(bold=(Path("/bold.nii"),))
    return Viewing(subject=subject, run=run, stimulus=stimulus, scan=scan, tr_s=tr_s, **timing)


def series(values, keep=None, confounds=None, precleaned=False):
    volumes, parcels = values.shape
    confounds = np.zeros((volumes, 0)) if confounds is None else confounds
    return Series(
        values.astype(np.float32),
        np.arange(1, parcels + 1),
        np.ones(parcels),
        np.ones(volumes, bool) if keep is None else keep,
        confounds.astype(np.float32),
        tuple(f"c{i}" for i in range(confounds.shape[1])),
        precleaned,
    )


def assembled(folder, scans, features, splits=None, hz=2.0, **settings):
    """`scans` maps each viewing to its series, and `features` each stimulus to its rows."""
    files, streams = {}, {}
    for index, (seen, own) in enumerate(scans.items()):
        files[seen.subject, seen.run] = folder / f"{index}.safetensors"
        write_series(files[seen.subject, seen.run], own, {})
    for name, values in features.items():
        np.save(folder / f"{name}.npy", values)
        streams[name] = Stream(folder / f"{name}.npy", hz)
    stimuli = {n: Stimulus(name=n, group=n, split=(splits or {}).get(n)) for n in features}
    split = "given" if splits else "random"
    plan = Assembly(split=split, viewings=tuple(scans), stimuli=stimuli, lag_tr=2, **settings)
    parcels = next(iter(scans.values())).values.shape[1]
    preparation, partitions = assemble(plan, files, {"video": streams}, ["all"] * parcels)
    return partitions, preparation.scalers
