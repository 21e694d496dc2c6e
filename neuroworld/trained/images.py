"""Paint a forecast's parcels into NIfTI voxels or CIFTI vertices."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, SeriesAxis
from nibabel.openers import Opener
from tqdm import tqdm

from neuroworld.artefacts.store import atomic
from neuroworld.errors import InputError
from neuroworld.fmri.atlas import CORTEX, Atlas
from neuroworld.fmri.spaces import MNI_TEMPLATES
from neuroworld.trained.contents import Contents
from neuroworld.trained.forecast import Forecast


def _atlas(model: Contents, spaces: tuple[str, ...]) -> Atlas:
    """The user's own atlas, or Schaefer's in one of `spaces`: that of the study where possible."""
    if model.description.atlas is None:
        raise InputError(
            f"{model.folder} was trained on parcel arrays with no atlas, so there is nowhere to "
            "paint them. Use the table, or set `parcellation.atlas` and train again."
        )
    if model.atlases.settings.atlas_files:
        return model.atlases.load("own")
    return model.atlases.load(
        next((s for s in spaces if f"{s}/0" in model.atlases.fetched), spaces[0])
    )


def _painted(forecast: Forecast, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with a last column of NaN, and the column of each label."""
    values = np.pad(forecast.values.to_numpy(np.float32), [(0, 0), (0, 1)], constant_values=np.nan)
    return values, forecast.values.columns.get_indexer(labels)


def write_nifti(model: Contents, forecast: Forecast, path: Path) -> None:
    """Volume by volume, since a film's worth would not fit in memory. The background is 0."""
    volume = _atlas(model, MNI_TEMPLATES).volume
    if volume is None:
        raise InputError(f"The atlas of {model.folder} has no voxels. Write CIFTI instead.")
    values, columns = _painted(forecast, volume.values.ravel("F"))
    values[:, -1] = 0
    header = nib.Nifti1Header()
    header.set_data_shape((*volume.grid.shape, len(values)))
    header.set_data_dtype(np.float32)
    header.set_qform(volume.grid.affine, "aligned")
    header.set_sform(volume.grid.affine, "aligned")
    header.set_zooms((*header.get_zooms()[:3], model.info.tr_s))
    header.set_xyzt_units("mm", "sec")
    header["toffset"] = forecast.film_s[0]
    header["descrip"] = "neuroworld {kind}, in training SDs; {data} data".format(**forecast.about)
    with atomic(path) as scratch, Opener(str(scratch), "wb") as file:
        header.write_to(file)
        for row in tqdm(values, "Writing NIfTI", unit="volume", delay=2):
            file.write(row[columns].tobytes())


def write_cifti(model: Contents, forecast: Forecast, path: Path) -> None:
    """The labelled vertices of both hemispheres."""
    atlas = _atlas(model, ("fsLR",))
    if atlas.surface is None or len(atlas.mesh) != 2:
        raise InputError(
            f"The atlas of {model.folder} has no two hemispheres. Write NIfTI instead."
        )
    left, right = (
        BrainModelAxis.from_mask(labels > 0, name)
        for labels, name in zip(np.split(atlas.surface, atlas.mesh[:1]), CORTEX, strict=True)
    )
    values, columns = _painted(forecast, atlas.surface[atlas.surface > 0])
    times = SeriesAxis(forecast.film_s[0], model.info.tr_s, len(values))
    image = nib.Cifti2Image(values[:, columns], (times, left + right))
    image.header.matrix.metadata = nib.cifti2.Cifti2MetaData(neuroworld=json.dumps(forecast.about))
    image.nifti_header.set_intent("ConnDenseSeries")
    with atomic(path) as scratch:
        image.to_filename(scratch)
