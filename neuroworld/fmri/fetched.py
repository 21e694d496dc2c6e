"""A study's atlas in each space that it was fetched in."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.atlas import Atlas, read_atlas
from neuroworld.fmri.bold import Bold
from neuroworld.fmri.matching import check_own_atlas, schaefer_space
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.surface import FSLR_SIZES, FSLR_VERTICES, fslr_labels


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
