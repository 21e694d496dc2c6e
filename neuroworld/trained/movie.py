"""A movie's features, what-if edits to them, and their bins on a TR grid."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.scalers import FeatureScaler
from neuroworld.errors import InputError
from neuroworld.samples.align import Placement, volumes_in
from neuroworld.samples.streams import Stream, Track, lay_out
from neuroworld.settings import suggest


class Edit(NamedTuple):
    start_s: float
    end_s: float
    modalities: tuple[str, ...]
    clip: "Movie | None"  # None stands for the training mean


@dataclass(frozen=True)
class Movie:
    """What `TrainedModel.watch` returns. Edits make a new movie and leave this one alone."""

    name: str
    length_s: float
    streams: Mapping[str, Stream | None]  # each of the model's modalities; None when left out
    recipe: str  # a digest of how the features were made
    video: tuple[Path, ...] = ()
    edits: tuple[Edit, ...] = ()

    def without(self, *modalities: str) -> Self:
        """With some modalities at their training mean throughout."""
        return self.muted(0, self.length_s, *modalities) if modalities else self

    def muted(self, start_s: float, end_s: float, *modalities: str) -> Self:
        """With an interval at the training mean, in some modalities or else in all."""
        return self._edited(start_s, end_s, modalities, None)

    def swapped(self, start_s: float, end_s: float, clip: "Movie", *modalities: str) -> Self:
        """With the start of another clip in place of an interval."""
        if clip.recipe != self.recipe:
            raise InputError(f"'{clip.name}' was watched by another model. Watch it with this one.")
        if clip.length_s < min(end_s, self.length_s) - start_s:
            raise InputError(
                f"'{clip.name}' lasts {clip.length_s:g} s, too little to fill {start_s:g} to "
                f"{end_s:g} s. Shorten the interval."
            )
        return self._edited(start_s, end_s, modalities, clip)

    def _edited(
        self, start_s: float, end_s: float, modalities: tuple[str, ...], clip: "Movie | None"
    ) -> Self:
        require_known(modalities, self.streams)
        if not 0 <= start_s < min(end_s, self.length_s):
            raise InputError(
                f"{start_s:g} to {end_s:g} s is no interval of '{self.name}', which lasts "
                f"{self.length_s:g} s. Give its start and then its end."
            )
        end_s = math.inf if end_s >= self.length_s else end_s  # a last bin may overhang the movie
        edit = Edit(start_s, end_s, modalities or tuple(self.streams), clip)
        return replace(self, edits=(*self.edits, edit))

    def from_start(self, tr_s: float) -> Placement:
        """Its place in a scan that starts with it."""
        return Placement(0, volumes_in(self.length_s, tr_s), 0.0, (0.0, self.length_s), tr_s)

    def laid_out(
        self, placement: Placement, info: StudyInfo, scalers: Mapping[str, FeatureScaler]
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """The `stimulus` and `shown` of `Samples`, and the row of the first volume.

        An edit takes the bins whose midpoints lie in its interval.
        """
        track = Track.of(self.name, placement)
        streams = {name: {self.name: s} if s else {} for name, s in self.streams.items()}
        stimulus, shown, rows = lay_out({track: placement.count}, streams, scalers)
        volumes = np.arange(-placement.lead, placement.count)
        starts_s = placement.film_start_s + volumes * info.tr_s
        for start_s, end_s, modalities, clip in self.edits:
            middles_s = starts_s + info.tr_s / 2
            inside = (np.maximum(middles_s, 0) >= start_s) & (middles_s < end_s)
            if not inside.any():
                raise InputError(
                    f"{start_s:g} to {end_s:g} s holds the middle of no volume of "
                    f"{info.tr_s:g} s. Lengthen the interval."
                )
            new = np.zeros((inside.sum(), info.features), stimulus.dtype)
            if clip:
                offset_s = float(starts_s[inside][0]) - start_s
                shifted = replace(clip.from_start(info.tr_s), count=len(new), film_start_s=offset_s)
                bins, _, first = clip.laid_out(shifted, info, scalers)
                new = bins[first:]
            for columns in (info.columns[name] for name in modalities):
                stimulus[rows[track] + volumes[inside], columns] = new[:, columns]
        return stimulus, shown, rows[track]


def require_known(names: Iterable[str], modalities: Iterable[str]) -> None:
    known = list(modalities)
    for name in names:
        if name not in known:
            raise InputError(f"The model has no modality '{name}': {suggest(name, known)}")
