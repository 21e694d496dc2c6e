"""A run's format and space, and whether an atlas fits it. No file is read here."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError

if TYPE_CHECKING:
    from neuroworld.fmri.atlas import Atlas
    from neuroworld.fmri.bold import Bold

TEXT_SUFFIXES = (".tsv", ".csv", ".txt", ".1d")
ARRAY_SUFFIXES = (".npy", *TEXT_SUFFIXES, ".h5", ".hdf5", ".ptseries.nii")
NATIVE_SPACES = (
    "T1w", "T2w", "anat", "individual", "native", "orig", "scanner", "func", "run", "boldref",
    "sbref",
)  # fmt: skip
MNI_TEMPLATES = ("MNI152NLin6Asym", "MNI152NLin2009cAsym")
MESHES = {"fsLR": 32492, "fsaverage5": 10242, "fsaverage6": 40962}  # vertices in a hemisphere
DENSE_VERTICES = 163842  # of both fsaverage and fs_LR 164k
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


def sides_in_name(path: Path) -> list[str]:
    """`l` or `r` for each mention of a hemisphere."""
    return re.findall(r"(?:^|[._]|hemi-)([lr])h?[._]", path.name.lower())


def check_left_then_right(left: Path, right: Path) -> None:
    if left == right or sides_in_name(left) == ["r"] or sides_in_name(right) == ["l"]:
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


def schaefer_space(scan: Scan, bold: "Bold") -> str:
    """The space of the Schaefer atlas that fits: a mesh by its size, a template by its name."""
    named = named_space(bold.path, scan.space)
    if bold.grid:
        if named in MNI_TEMPLATES:
            return named
        if named in MESHES:
            raise InputError(f"{bold.path} is one hemisphere of {named}. List the left and right.")
        fault = f"is in {named}" if named else "does not name its template"
        raise InputError(
            f"{bold.path} {fault}, and the Schaefer volumes are in {' and '.join(MNI_TEMPLATES)}. "
            "If it is in one of those, say which in a `space` column of runs.tsv; otherwise set "
            "`parcellation.atlas` to an atlas in its space."
        )
    space = next((name for name, size in MESHES.items() if bold.mesh == (size, size)), None)
    if space is None or (named in MESHES and named != space):
        known = ", ".join(f"{name} ({size})" for name, size in MESHES.items())
        raise InputError(
            f"{bold.path} ({named or 'space not named'}) has {_place(bold.mesh)}, and the Schaefer "
            f"atlas is on both hemispheres of {known}. Resample the run to one of those, or set "
            "`parcellation.atlas` to an atlas on its mesh."
        )
    return space


def check_own_atlas(
    scan: Scan, bold: "Bold", atlas: "Atlas", files: Sequence[Path], declared_space: str | None
) -> None:
    """Meshes must be equal in size. The spaces of voxels are compared where both are known."""
    ours, theirs = _place(bold.mesh), _place(atlas.mesh)
    cifti = atlas.volume is not None and atlas.surface is not None
    if cifti and bold.voxels_mm is not None and not (atlas.mesh and any(bold.mesh)):
        return  # the atlas or the run is subcortical
    if not atlas.mesh and (space := volume_space(scan, bold)):
        stated = named_space(files[0], declared_space)
        if cifti and stated in (None, "fsLR"):
            stated = "MNI152NLin6Asym"  # where the standard grayordinates' voxels are
        if space in NATIVE_SPACES:
            ran, drawn = (re.findall(r"sub-([a-zA-Z0-9]+)", p.name) for p in (bold.path, files[0]))
            if ran and drawn and ran != drawn:
                stated = f"the native space of sub-{drawn[0]}"
            elif stated in NATIVE_SPACES and "scanner" in (space, stated):
                stated = space
            elif not (stated or drawn) and re.search("MNI|Schaefer|tlrc", files[0].name, re.I):
                stated = "a template"
        if stated:
            ours, theirs = f"voxels in {space}", f"voxels in {stated}"
    if ours != theirs:
        raise InputError(
            f"{bold.path} has {ours}, but the atlas {atlas.name} has {theirs}. "
            "Use the atlas's version for the run's space, or correct `space` or `atlas_space`."
        )


def volume_space(scan: Scan, bold: "Bold") -> str | None:
    """The space that a volume names, or else `scanner` if it is oblique, as no template is."""
    if bold.grid is None:
        return None
    return named_space(bold.path, scan.space) or ("scanner" if bold.grid.oblique else None)


def _place(mesh: tuple[int, ...]) -> str:
    return f"{' + '.join(map(str, mesh))} vertices" if mesh else "voxels"
