"""The atlas that is in each run's space; one in another space is refused."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nibabel.affines import obliquity

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.atlas import Atlas, read_atlas
from neuroworld.fmri.bold import Bold
from neuroworld.fmri.schaefer import FSLR_SIZES, FSLR_VERTICES, fslr_labels
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import MESHES, MNI_TEMPLATES, NATIVE_SPACES, named_space

OBLIQUE_RAD = 1e-3


def schaefer_space(scan: Scan, bold: Bold) -> str:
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
    scan: Scan, bold: Bold, atlas: Atlas, files: Sequence[Path], declared_space: str | None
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


def volume_space(scan: Scan, bold: Bold) -> str | None:
    """The space that a volume names, or else `scanner` if it is oblique, as no template is."""
    if bold.grid is None:
        return None
    oblique = obliquity(bold.grid.affine).max() > OBLIQUE_RAD
    return named_space(bold.path, scan.space) or ("scanner" if oblique else None)


def _place(mesh: tuple[int, ...]) -> str:
    return f"{' + '.join(map(str, mesh))} vertices" if mesh else "voxels"


class Atlases:
    """`fetched` holds files by `<space>/<index>`; the space of a user's atlas is `own`."""

    def __init__(self, fetched: Mapping[str, Path], settings: Parcellation) -> None:
        self.fetched, self.settings = fetched, settings
        self.loaded: dict[str, Atlas] = {}

    def for_scan(self, scan: Scan, bold: Bold) -> Atlas:
        settings = self.settings
        if not settings.atlas_files:
            return self.load(schaefer_space(scan, bold))
        check_own_atlas(scan, bold, self.load("own"), settings.atlas_files, settings.atlas_space)
        return self.load("own")

    def load(self, space: str) -> Atlas:
        if space not in self.loaded:
            self.loaded[space] = self._read(space)
        return self.loaded[space]

    def absent(self, space: str) -> Sequence[Path]:
        """The files to use for a space that was not fetched."""
        raise InputError(
            f"Some runs are on {space}, for which no atlas was fetched. Write `{space}` in a "
            "`space` column of runs.tsv, and run the `fetch` target with internet access."
        )

    def _read(self, space: str) -> Atlas:
        size = self.settings.schaefer_size
        if space == "fsLR" and size in FSLR_SIZES:
            return Atlas(f"schaefer{size}", None, fslr_labels(size), (FSLR_VERTICES, FSLR_VERTICES))
        files = [file for name, file in self.fetched.items() if name.startswith(f"{space}/")]
        return read_atlas(files or self.absent(space))
