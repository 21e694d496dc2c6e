"""A run's TR and slice-timing reference, and the lengths that must then agree.

Image headers are too often wrong to give the TR. A wrong TR or rate, times in other units, deleted
volumes and a transposed array all show as lengths that disagree.
"""

import json
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from neuroworld.artefacts.features import HZ, OVERRUN_S
from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.artefacts.user_table import read_text
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import grouped
from neuroworld.errors import InputError, reading
from neuroworld.samples.align import LIKELY_CAUSES, SLACK_S, SLACK_SHARE, misfit

if TYPE_CHECKING:
    from neuroworld.fmri.checks import ScanInfo

LONGEST_TR_S = 30.0
SAME_TR_S = 1e-4  # over an hour of film, a larger difference adds up to part of a volume
UNEVEN_S, UNEVEN_SHARE = 5.0, 0.05  # how much shorter than the others one modality may be
PROVENANCE = DESCRIPTION, METHODS = "dataset_description.json", "logs/CITATION.md"
WRITES_START_TIME = [20, 2, 4]  # the first fMRIPrep that does

EARLY_S, EARLY_TR = 5.0, 2  # a scan that ends sooner before its clip may have lost volumes anywhere
# With no movie file, a stimulus may last this many times what was shown; frames would be 24.
MOST_UNSEEN = 15
# So many entries of a table, all within this share of its stimulus, are in doubt.
MINUTES_ENTRIES, MINUTES_SHARE = 3, 0.02
DENSE_ENTRIES, EARLY_SHARE = 10, 0.75
VOUCH = "If all is right as it is, give the stimulus's whole length in a `length_s` column."


def read_metadata(paths: Iterable[Path]) -> dict[str, Any]:
    """The keys of those JSON files that exist; a later file's value wins."""
    metadata: dict[str, Any] = {}
    for path in filter(os.path.lexists, paths):
        with reading(path, "JSON sidecar"):
            metadata |= json.loads(read_text(path))
    return metadata


def read_sidecar(bold: Path) -> dict[str, Any]:
    """The JSON files named like a BOLD file. fMRIPrep 20 writes two for a CIFTI run."""
    stem = re.sub(r"(\.dtseries|\.ptseries|\.func)?\.\w+(\.gz)?$", "", bold.name)
    return read_metadata(bold.with_name(stem + end) for end in (".dtseries.json", ".json"))


def scan_timing(
    bold: Path, table_tr_s: float | None, settings: Dataset, raw: Mapping[str, Any] | None = None
) -> dict[str, float]:
    """`run_timing` for a file. `raw` is the sidecar of the run before preprocessing, if found."""
    sidecar = {key: value for key, value in (raw or {}).items() if key == "RepetitionTime"}
    sidecar |= read_sidecar(bold)
    timing = run_timing(sidecar, table_tr_s, settings.tr)
    if "StartTime" not in sidecar:
        if (start_s := settings.slice_time_s) is None:
            start_s = _slice_time_s(bold, sidecar, raw, timing["tr_s"])
        if not 0 <= start_s <= timing["tr_s"]:
            raise InputError(
                f"its slices are taken as corrected to {start_s:g} s, which is not within one TR. "
                "Give `slice_time_s`, or the raw sidecar's SliceTiming, in seconds."
            )
        timing["start_time_s"] = start_s
    return timing


def _slice_time_s(
    bold: Path, sidecar: Mapping[str, Any], raw: Mapping[str, Any] | None, tr_s: float
) -> float:
    """Old fMRIPrep moved every slice to the mean of `SliceTiming`, as 3dTshift does by default."""
    corrected, slices = sidecar.get("SliceTimingCorrected"), (raw or {}).get("SliceTiming")
    root = next((f for f in bold.parents[:4] if (f / DESCRIPTION).is_file()), None)
    description = read_metadata([root / DESCRIPTION] if root else [])
    version = _fmriprep_version(description)
    if corrected is None:
        if (version >= WRITES_START_TIME if version else not slices) or (raw and not slices):
            return 0.0
        # The methods text alone shows `--ignore slicetiming`.
        methods = read_text(root / METHODS) if root and (root / METHODS).is_file() else ""
        described = "Functional data preprocessing" in methods
        if described and "slice-time corrected" not in methods:
            return 0.0
        if slices or described:
            with suppress(TypeError):  # not a list of numbers
                return round(fmean(slices or [tr_s / 2]), 6)
    if corrected is False:
        return 0.0
    cause = "its sidecar says" if corrected else "fMRIPrep before 20.2.4 did not record whether"
    raise InputError(
        f"it has no StartTime, and {cause} its slices were moved in time. Set `slice_time_s`: half "
        f"the TR ({tr_s / 2:g}) after fMRIPrep's default correction, or 0 after none."
    )


def _fmriprep_version(description: Mapping[str, Any]) -> list[int]:
    """From `GeneratedBy`, or `PipelineDescription` before 20.2; empty for other pipelines."""
    makers = description.get("GeneratedBy") or [description.get("PipelineDescription")]
    for maker in makers if isinstance(makers, list) else [makers]:
        if isinstance(maker, dict) and str(maker.get("Name")).lower() == "fmriprep":
            return [int(number) for number in re.findall(r"\d+", str(maker.get("Version")))[:3]]
    return []


def run_timing(
    sidecar: Mapping[str, Any], table_tr_s: float | None, config_tr_s: float | None
) -> dict[str, float]:
    """The `tr_s` and `start_time_s` of a viewing."""
    sidecar_tr_s, start_time_s = sidecar.get("RepetitionTime"), sidecar.get("StartTime", 0.0)
    tr_s = next((tr for tr in (table_tr_s, sidecar_tr_s, config_tr_s) if tr is not None), None)
    if tr_s is None:
        raise InputError(
            "the TR is not known, and image headers are too often wrong to use. Give `tr` in the "
            "table or the config, or RepetitionTime in a JSON sidecar."
        )
    for value in (tr_s, tr_s if sidecar_tr_s is None else sidecar_tr_s):
        if not isinstance(value, int | float) or not 0 < value <= LONGEST_TR_S:
            raise InputError(f"the TR is {value!r}. Give it as a number of seconds.")
    if sidecar_tr_s is not None and abs(sidecar_tr_s - tr_s) > SAME_TR_S:
        raise InputError(
            f"the TR is {tr_s:g} s in the table but {sidecar_tr_s:g} s in the sidecar. "
            "Correct the wrong one."
        )
    if not isinstance(start_time_s, int | float) or not 0 <= start_time_s <= tr_s:
        raise InputError(
            f"the sidecar's StartTime is {start_time_s!r}. It must be seconds within one TR."
        )
    return {"tr_s": round(tr_s, 6), "start_time_s": start_time_s}


def require_one_length(lengths_s: Mapping[Path, float]) -> None:
    """Of one stimulus's files. A short one would stand still at its last row to the end."""
    for path, length_s in lengths_s.items():
        longest = max(lengths_s, key=lengths_s.__getitem__)
        if lengths_s[longest] - length_s > max(UNEVEN_S, UNEVEN_SHARE * lengths_s[longest]):
            raise InputError(
                f"{path} lasts {length_s:.1f} s, but {longest} lasts {lengths_s[longest]:.1f} s. "
                "Check that they belong together, and that ready-made features are at the rate of "
                "`features_hz`, with a row for each time."
            )


class Timeline(NamedTuple):
    """A table of words or events."""

    modality: str
    path: Path
    entries: int
    last_s: float


@dataclass
class Lengths:
    """What a stimulus's files and viewings say of its length."""

    stimulus: Stimulus
    slack_s: float  # the setting `end_slack_s`
    used_s: float | None = None  # of the media and features in use, as the jobs will have it
    known_s: float | None = None  # its `length_s`, or else that of its movie, even if unused
    timelines: list[Timeline] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)  # of ready-made features, by modality
    shown: dict[Viewing, tuple[float, float]] = field(default_factory=dict)  # in film time

    @property
    def whole_s(self) -> float | None:
        return self.used_s or self.known_s

    @property
    def extent_s(self) -> float:
        """Its length, or else the end of its last word or event."""
        return self.whole_s or max((line.last_s for line in self.timelines), default=0)

    @property
    def seen_s(self) -> float:
        """The furthest that anyone was shown."""
        return max(end_s for _, end_s in self.shown.values())

    def early_s(self, viewing: Viewing) -> float:
        """How long before the end of its clip a scan may stop."""
        return max(EARLY_S, EARLY_TR * viewing.tr_s, self.slack_s)

    def share(self, line: Timeline) -> float:
        """How far through the stimulus a table ends."""
        return line.last_s / (self.whole_s or self.seen_s)

    def require_end_fits(
        self, viewing: Viewing, scan: "ScanInfo", played_s: float, rest_s: float
    ) -> None:
        """A scan must hold its clip, and may then rest for `rest_s`, or after a `duration_s`."""
        spare_s = scan.volumes * viewing.tr_s - (viewing.onset_s or 0) - played_s
        setting = f"`end_slack_s: {math.ceil(abs(spare_s))}`"
        if -spare_s > self.early_s(viewing):
            remedy = (
                f"{LIKELY_CAUSES} If volumes were deleted, as XCP-D does, list them as `censor`; "
                "if the first ones were, make onset_s negative. If the scanner stopped early, give "
                f"what was scanned as duration_s, or set {setting}."
            )
        elif spare_s <= rest_s + max(SLACK_S, SLACK_SHARE * played_s, self.slack_s):
            return
        elif viewing.duration_s is None:
            remedy = (
                f"{LIKELY_CAUSES} If the movie began later, give onset_s; if the scanner ran on "
                f"after it, give duration_s, or set {setting}."
            )
        elif how := self._other_reading(viewing, scan, played_s):
            remedy = f"It would fit exactly {how}. Correct that, or set {setting}."
        else:
            return
        raise misfit(viewing, scan.volumes, played_s, remedy)

    def _other_reading(self, viewing: Viewing, scan: "ScanInfo", played_s: float) -> str | None:
        """The one mistake, if any, without which a scan would end with its clip."""
        tr_s, hz, onset_s = viewing.tr_s, self.stimulus.features_hz, viewing.onset_s or 0
        left_s = self.extent_s - (viewing.stimulus_start_s or 0)
        ends_s = (left_s, scan.volumes * tr_s - onset_s) if left_s > played_s + EARLY_S else ()
        for unit, unit_s in {"minutes": 60, "volumes": tr_s}.items():
            if any(abs(played_s * unit_s - end_s) <= max(EARLY_S, unit_s / 2) for end_s in ends_s):
                return f"if duration_s is in {unit}, not in seconds"
        scans_s = {
            "if it is transposed, so that its columns are time": (scan.columns or 0) * tr_s,
            "at the TR in its header": scan.volumes * (scan.header_tr_s or 0),
            "at a TR of 1 / `features_hz`": scan.volumes / hz if hz and hz < HZ else 0,
        }
        fitting = (how for how, s in scans_s.items() if abs(s - onset_s - played_s) <= tr_s)
        return next(fitting, None)

    def require_upright(self, viewing: Viewing, scan: "ScanInfo") -> None:
        """Where an array's columns fit its clip as well as its rows do, only its values tell."""
        clip_s = viewing.duration_s or self.extent_s - (viewing.stimulus_start_s or 0)
        end = ((viewing.onset_s or 0) + clip_s) / viewing.tr_s
        as_well = clip_s <= 0 or abs((scan.columns or 0) - end) <= abs(scan.volumes - end)
        if scan.looks_transposed and as_well:
            raise InputError(
                f"{viewing.scan.bold[0]} seems transposed: it is smoother across than down. Save "
                "one row per volume, or name its parcels in a header or in parcels.tsv."
            )

    def require_timelines_fit(self, trusted: Collection[str]) -> None:
        """Words or events in other units end much sooner or later than their stimulus.

        A modality is `trusted` to end early if it does reach the end of some other stimulus.
        """
        name, tr_s = self.stimulus.name, next(iter(self.shown)).tr_s
        stated = self.whole_s or any(viewing.duration_s for viewing in self.shown)
        length_s = self.whole_s or self.seen_s
        for line in self.timelines:
            share, dense = self.share(line), line.entries >= DENSE_ENTRIES
            in_minutes = share < MINUTES_SHARE and line.entries >= MINUTES_ENTRIES
            in_volumes = line.modality != "text" and abs(share * tr_s - 1) < SLACK_SHARE
            wrong_tr = not stated and line.last_s == self.extent_s
            doubted = dense and line.modality not in trusted and (in_volumes or wrong_tr)
            if length_s - line.last_s > SLACK_S and (
                in_minutes or (doubted and share < EARLY_SHARE)
            ):
                raise InputError(
                    f"{line.path} ends at {line.last_s:.1f} s, but '{name}' plays for "
                    f"{length_s:.1f} s. Check the TR, and give times in seconds, not minutes or "
                    f"volumes. {VOUCH}"
                )
            for viewing, (_, end_s) in () if self.whole_s else self.shown.items():
                whole = viewing.duration_s is None and viewing.stimulus_start_s is None
                limit_s = end_s + max(OVERRUN_S, self.early_s(viewing))
                if line.last_s > (limit_s if whole else MOST_UNSEEN * self.seen_s):
                    raise InputError(
                        f"{line.path} runs to {line.last_s:.1f} s, but {viewing.scan.bold[0]} "
                        f"shows '{name}' only to {end_s:.1f} s. Give times in seconds, not "
                        "milliseconds or frames, and check the TR and that the scan has a row for "
                        f"every volume. If only a part was shown, give duration_s. {VOUCH}"
                    )

    def require_parts_fit(self) -> None:
        """A film over several runs needs offsets in seconds, or its opening would be repeated."""
        shown, slack_s = self.shown, min(SLACK_S, self.extent_s / 3)
        for rows in grouped(shown, lambda viewing: viewing.subject):
            parts = [viewing for viewing in rows if self.extent_s - shown[viewing][1] > slack_s > 0]
            seen = f"'{rows[0].subject}' sees part of '{self.stimulus.name}'"
            if (count := sum(viewing.stimulus_start_s is None for viewing in parts)) > 1:
                raise InputError(
                    f"{seen} {count} times. Say where each part starts in a stimulus_start_s "
                    "column of the runs; 0 is its opening."
                )
            for (start_s, end_s), (next_s, _) in pairwise(sorted(map(shown.__getitem__, parts))):
                overlaps = 0 < next_s - start_s < EARLY_SHARE * (end_s - start_s)
                if overlaps and parts == rows and not self.stimulus.length_s:
                    raise InputError(
                        f"{seen} from {start_s:g} s, much of it again from {next_s:g} s, and never "
                        f"its end. Give stimulus_start_s in seconds. {VOUCH}"
                    )

    def require_parts_meet(self) -> None:
        """A part with no `duration_s` lasts as long as its scan, which should reach the next.

        Where other parts do meet, a long gap is a run that was left out.
        """
        starts_s, ends_s = (set(edges_s) for edges_s in zip(*self.shown.values(), strict=True))
        meet = any(abs(a - b) <= EARLY_S for a in {*starts_s, self.extent_s} for b in ends_s)
        for viewing, (start_s, end_s) in self.shown.items():
            gap_s = min((s for s in starts_s if s > start_s), default=0) - end_s
            left_out = meet and 2 * gap_s > end_s - start_s
            if viewing.duration_s is None and gap_s > self.early_s(viewing) and not left_out:
                raise InputError(
                    f"{viewing.scan.bold[0]} ends {gap_s:.1f} s before the next part of "
                    f"'{self.stimulus.name}' starts. Check the TR, and that the scan has a row for "
                    "every volume. If it is right, give duration_s."
                )

    def require_features_fit(self) -> None:
        """At too low a rate, or transposed, they would pass for a film that was shown in part."""
        hz, tr_s, seen_s = self.stimulus.features_hz or 1, next(iter(self.shown)).tr_s, self.seen_s
        for modality, width in () if self.known_s else self.widths.items():
            # The length that they would have if transposed, and at one row a volume.
            fits = any(abs(s - seen_s) <= EARLY_S for s in (width / hz, self.extent_s * hz * tr_s))
            if self.extent_s > SLACK_S + seen_s * (1 if fits else MOST_UNSEEN):
                raise InputError(
                    f"{self.stimulus.features[modality]} lasts {self.extent_s:.1f} s at a "
                    f"`features_hz` of {hz:g}, but nobody sees it past {seen_s:.1f} s. Correct the "
                    f"rate or the TR, or save it as time by width. {VOUCH}"
                )
