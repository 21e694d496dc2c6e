"""What a scan's names say about its format and template. No file is opened here."""

import re
from pathlib import Path

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError

ARRAY_SUFFIXES = (".npy", ".tsv", ".csv", ".h5", ".hdf5")
MNI_TEMPLATES = ("MNI152NLin6Asym", "MNI152NLin2009cAsym")
MESHES = {"fsLR": 32492, "fsaverage5": 10242, "fsaverage6": 40962}  # vertices in a hemisphere
SPELLINGS = {name.lower(): name for name in (*MNI_TEMPLATES, *MESHES)} | {
    "fslmni152": "MNI152NLin6Asym",
    "fs_lr": "fsLR",
    "fs5": "fsaverage5",
    "fs6": "fsaverage6",
}


def is_parcel_array(scan: Scan) -> bool:
    return scan.volume_files is None and scan.bold[0].suffix.lower() in ARRAY_SUFFIXES


def standard_name(space: str) -> str:
    """One spelling for each template, without a resolution such as `:res-2`."""
    name = re.split(r"[:_](?:res|den)-", space.strip())[0]
    return SPELLINGS.get(name.lower(), name)


def named_space(path: Path, declared: str | None) -> str | None:
    """The declared space, or else that in a BIDS, TemplateFlow or CBIG file name."""
    # CBIG's names list each step in turn, so the last is where the data ended up.
    found = re.findall(r"(?:^|_)(?:(?:space|tpl)-([^_.]+)|(FSLMNI152|fs[56])(?=[_.]))", path.name)
    in_name = standard_name("".join(found[-1])) if found else None
    if not declared:
        return in_name
    space = standard_name(declared)
    if {space, in_name} == set(MNI_TEMPLATES):
        raise InputError(
            f"{path} is named as {in_name} but declared as {space}. Correct the one that is wrong."
        )
    return space


def possible_spaces(scan: Scan) -> set[str]:
    """The spaces in which an image may need the Schaefer atlas; an unnamed mesh could be any."""
    if scan.volume_files or scan.bold[0].name.endswith(".dtseries.nii"):
        return {"fsLR"}
    space = named_space(scan.bold[0], scan.space)
    if space in (*MNI_TEMPLATES, *MESHES):
        return {space}
    return set(MESHES) if len(scan.bold) == 2 else set()
