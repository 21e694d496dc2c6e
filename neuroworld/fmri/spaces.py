"""What a scan's names say about its format and template. No file is read here."""

import re
from pathlib import Path

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError

TEXT_SUFFIXES = (".tsv", ".csv", ".txt", ".1d")
ARRAY_SUFFIXES = (".npy", *TEXT_SUFFIXES, ".h5", ".hdf5", ".ptseries.nii")
NATIVE_SPACES = (
    "T1w", "T2w", "anat", "individual", "native", "orig", "scanner", "func", "run", "boldref",
    "sbref",
)  # fmt: skip
MNI_TEMPLATES = ("MNI152NLin6Asym", "MNI152NLin2009cAsym")
MESHES = {"fsLR": 32492, "fsaverage5": 10242, "fsaverage6": 40962}  # vertices in a hemisphere
SPELLINGS = {name.lower(): name for name in (*MNI_TEMPLATES, *MESHES, *NATIVE_SPACES)} | {
    "fslmni152": "MNI152NLin6Asym",
    "fs_lr": "fsLR",
    "fs5": "fsaverage5",
    "fs6": "fsaverage6",
}


def is_parcel_array(scan: Scan) -> bool:
    return scan.volume_files is None and scan.bold[0].name.lower().endswith(ARRAY_SUFFIXES)


def data_file(path: Path) -> Path:
    """Of an image that is stored as a header and a data file, the data file."""
    ending = {".hdr": ".img", ".HEAD": ".BRIK"}.get(path.suffix)
    files = (path.with_suffix(ending + packed) for packed in ("", ".gz") if ending)
    return next((file for file in files if file.exists()), path)


def check_left_then_right(left: Path, right: Path) -> None:
    sides = [re.findall(r"(?:^|[._]|hemi-)([lr])h?[._]", p.name.lower()) for p in (left, right)]
    if left == right or sides[0] == ["r"] or sides[1] == ["l"]:
        raise InputError(
            f"{left} and {right} are not left and right. List the left hemisphere first."
        )


def standard_name(space: str) -> str:
    """One spelling for each template, without a resolution such as `:res-2`."""
    name = re.split(r"[:_](?:res|den)-", space.strip())[0]
    return SPELLINGS.get(name.lower(), name)


def named_space(path: Path, declared: str | None) -> str | None:
    """The declared space, or else that in a BIDS, TemplateFlow, CBIG or AFNI file name."""
    # CBIG's names list each step in turn, so the last is where the data ended up.
    pattern = r"(?:^|_)(?:(?:space|tpl)-([^_.+]+)|(FSLMNI152|fs[56])(?=[_.]))|\+(orig)\."
    found = re.findall(pattern, path.name)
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
