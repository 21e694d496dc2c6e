"""Lengths that disagree, as they do after a wrong TR or rate, or with times in other units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from neuroworld.artefacts.features import OVERRUN_S
from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.datasets.tables import grouped
from neuroworld.errors import InputError
from neuroworld.samples.align import SLACK_S, early_s

# Where no movie file gives a stimulus's length, its other files may last this many times as long
# as what was shown: with duration_s alone, and with stimulus_start_s. Frames would be 24 or more.
CUT_SHORT, IN_PARTS = 1.2, 15
# Entries that end within this share of it may be in minutes; within the larger, in volumes.
MINUTES_SHARE, VOLUMES_SHARE = 0.02, 0.75
MIN_ENTRIES, CHANCE = 3, 1e-3  # with fewer entries, or a likelier end, a table may end anywhere
VOUCH = "If all is right as it is, give the stimulus's whole length in a `length_s` column."

Shown = Mapping[Viewing, tuple[float, float]]  # the film time of each viewing of one stimulus


class Timeline(NamedTuple):
    """A table of words or events."""

    path: Path
    entries: int
    last_s: float


@dataclass
class Lengths:
    """What a stimulus's files say of its length."""

    stimulus: Stimulus
    used_s: float | None = None  # of the media and features in use, as the jobs will have it
    known_s: float | None = None  # its `length_s`, or else that of its movie, even if unused
    timelines: list[Timeline] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)  # of ready-made features, by modality

    @property
    def whole_s(self) -> float | None:
        return self.used_s or self.known_s

    @property
    def extent_s(self) -> float:
        """Its length, or else the end of its last word or event."""
        return self.whole_s or max((line.last_s for line in self.timelines), default=0)

    def require_timelines_fit(self, shown: Shown) -> None:
        """Words or events in other units end much sooner or later than their stimulus."""
        shown_s, limit_s = _reach_s(shown)
        length_s, name = self.whole_s or shown_s, self.stimulus.name
        for path, entries, last_s in self.timelines:
            reached = max(last_s, 0) / length_s
            share = VOLUMES_SHARE if last_s == self.extent_s else MINUTES_SHARE
            early = reached < share and length_s - last_s > SLACK_S
            if early and entries >= MIN_ENTRIES and reached**entries < CHANCE:
                raise InputError(
                    f"{path} ends at {last_s:.1f} s, but '{name}' plays for {length_s:.1f} s. "
                    f"Check the TR, and give times in seconds, not minutes or volumes. {VOUCH}"
                )
            for viewing, (_, end_s) in () if self.whole_s else shown.items():
                whole = viewing.duration_s is None and viewing.stimulus_start_s is None
                if last_s > (end_s + max(OVERRUN_S, early_s(viewing)) if whole else limit_s):
                    raise InputError(
                        f"{path} runs to {last_s:.1f} s, but {viewing.scan.bold[0]} shows '{name}' "
                        f"only to {end_s:.1f} s. Give times in seconds, not milliseconds or "
                        "frames, and check the TR and that the scan has a row for every volume. If "
                        "only a part was shown, give duration_s and the stimulus's `length_s`."
                    )

    def require_parts_fit(self, shown: Shown) -> None:
        """A film over several runs needs offsets in seconds, or its opening would be repeated."""
        slack_s = min(SLACK_S, self.extent_s / 3)
        for rows in grouped(shown, lambda viewing: viewing.subject):
            parts = [viewing for viewing in rows if self.extent_s - shown[viewing][1] > slack_s > 0]
            seen = f"'{rows[0].subject}' sees part of '{self.stimulus.name}'"
            if (count := sum(viewing.stimulus_start_s is None for viewing in parts)) > 1:
                raise InputError(
                    f"{seen} {count} times. Say where each part starts in a stimulus_start_s "
                    "column of the runs; 0 is its opening."
                )
            for (start_s, end_s), (next_s, _) in pairwise(sorted(map(shown.__getitem__, parts))):
                overlaps = 0 < next_s - start_s < VOLUMES_SHARE * (end_s - start_s)
                if overlaps and parts == rows and not self.stimulus.length_s:
                    raise InputError(
                        f"{seen} from {start_s:g} s, much of it again from {next_s:g} s, and never "
                        f"its end. Give stimulus_start_s in seconds. {VOUCH}"
                    )

    def require_parts_meet(self, shown: Shown) -> None:
        """A part with no `duration_s` lasts as long as its scan, which should reach the next."""
        starts_s = {start_s for start_s, _ in shown.values()}
        for viewing, (start_s, end_s) in shown.items():
            gap_s = min((s for s in starts_s if s > start_s), default=0) - end_s
            if viewing.duration_s is None and gap_s > early_s(viewing):
                raise InputError(
                    f"{viewing.scan.bold[0]} ends {gap_s:.1f} s before the next part of "
                    f"'{self.stimulus.name}' starts. Check the TR, and that the scan has a row for "
                    "every volume. If it is right, give duration_s, or set `stopped_early_s`."
                )

    def require_features_fit(self, shown: Shown) -> None:
        """At too low a rate, or transposed, they would pass for a film that was shown in part."""
        hz, (shown_s, limit_s) = self.stimulus.features_hz or 1, _reach_s(shown)
        for modality, width in () if self.known_s else self.widths.items():
            columns_fit = abs(width / hz - shown_s) < OVERRUN_S
            if self.extent_s > (CUT_SHORT * shown_s + OVERRUN_S if columns_fit else limit_s):
                raise InputError(
                    f"{self.stimulus.features[modality]} lasts {self.extent_s:.1f} s at a "
                    f"`features_hz` of {hz:g}, but nobody sees it past {shown_s:.1f} s. Correct "
                    f"the rate, or save it as time by width. {VOUCH}"
                )


def _reach_s(shown: Shown) -> tuple[float, float]:
    """How far a stimulus was shown, and how long it may be if no movie tells."""
    shown_s = max(end_s for _, end_s in shown.values())
    in_parts = any(viewing.stimulus_start_s is not None for viewing in shown)
    return shown_s, max(shown_s * (IN_PARTS if in_parts else CUT_SHORT), shown_s + SLACK_S)
