"""Schaefer atlas files from nilearn, TemplateFlow and CBIG. A cached file is not fetched again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from neuroworld.artefacts.store import atomic
from neuroworld.errors import InputError
from neuroworld.fmri.schaefer import REGIONS, schaefer_names
from neuroworld.fmri.spaces import MNI_TEMPLATES
from neuroworld.fmri.surface import FSLR_SIZES

CBIG = (
    "https://raw.githubusercontent.com/ThomasYeoLab/CBIG/"
    "v0.14.3-Update_Yeo2011_Schaefer2018_labelname/"
    "stable_projects/brain_parcellation/Schaefer2018_LocalGlobal/Parcellations"
)


def schaefer_volume(n_parcels: int, template: str) -> Path:
    """The 2 mm, 7-network label image in one of `MNI_TEMPLATES`."""
    if template == "MNI152NLin6Asym":
        return Path(_from_nilearn(n_parcels).maps)
    from templateflow import api

    with _downloading(f"Schaefer-{n_parcels} in {template} from TemplateFlow"):
        found = api.get(
            template,
            resolution=2,
            atlas="Schaefer2018",
            desc=f"{n_parcels}Parcels7Networks",
            extension=".nii.gz",
        )
    if not found:
        raise InputError(
            f"TemplateFlow has no Schaefer-{n_parcels} in {template}. Choose another size, or set "
            "`parcellation.atlas` to your own copy in that template."
        )
    return Path(found)


def schaefer_files(n_parcels: int, space: str) -> tuple[Path, ...]:
    """The atlas's file or pair in a space; none where the BrainSpace wheel has the labels."""
    stem = f"Schaefer2018_{n_parcels}Parcels_7Networks_order"
    if space in MNI_TEMPLATES:
        return (schaefer_volume(n_parcels, space),)
    if space != "fsLR":
        folder = f"FreeSurfer5.3/{space}/label"
        return tuple(_from_cbig(folder, space, f"{side}.{stem}.annot") for side in ("lh", "rh"))
    if n_parcels in FSLR_SIZES:
        return ()
    return (_from_cbig("HCP/fslr32k/cifti", space, f"{stem}.dlabel.nii"),)


def fetch_names(n_parcels: int) -> list[str]:
    """Parcel names in order of id, for any size."""
    if n_parcels in REGIONS:
        return schaefer_names(n_parcels)
    return [str(name) for name in _from_nilearn(n_parcels).labels[-n_parcels:]]


def _from_nilearn(n_parcels: int) -> Any:
    from nilearn.datasets import fetch_atlas_schaefer_2018

    with _downloading(f"Schaefer-{n_parcels} through nilearn"):
        return fetch_atlas_schaefer_2018(n_parcels, yeo_networks=7, resolution_mm=2, verbose=0)


def _from_cbig(remote_folder: str, space: str, name: str) -> Path:
    """Kept beside nilearn's own copies of the atlas."""
    from nilearn.datasets import get_data_dirs

    places = [Path(folder) / "schaefer_2018" / space / name for folder in get_data_dirs()]
    path = next((place for place in places if place.exists()), places[0])
    if not path.exists():
        url = f"{CBIG}/{remote_folder}/{name}"
        with _downloading(f"{url} to {path}"), urlopen(url, timeout=60) as response:
            content = response.read()
        with atomic(path) as scratch:
            scratch.write_bytes(content)
    return path


@contextmanager
def _downloading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the three clients share no narrower base
        raise InputError(
            f"Could not download {what} ({error}). Run the `fetch` target on a machine with "
            "internet access, or set `parcellation.atlas` to a local copy."
        ) from error
