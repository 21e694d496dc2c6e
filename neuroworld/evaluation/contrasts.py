"""An interval for every score, and a paired one for every comparison."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuroworld.artefacts.parts import Parts, Scored
from neuroworld.evaluation.intervals import CV_EXCESS, estimate
from neuroworld.models.catalogue import MODELS

METRICS = ["pearson", "r", "cls_top1", "cls_top10"]
ESTIMATE = ["value", "low", "high", "units", "note"]
FIGURE = ["split", "model", "condition", "modalities", "horizon", "metric"]
Fits = Iterable[tuple[Mapping[str, Any], Mapping[Scored, Parts]]]


class Side(NamedTuple):
    model: str
    modalities: str = "all"
    condition: str = "rollout"

    def beside(self, other: "Side") -> str:
        """What tells it from `other`."""
        if self.model != other.model:
            return self.model
        return self.modalities if self.condition == other.condition else self.condition


@dataclass(frozen=True)
class Comparison:
    """All fits on one split, at one horizon."""

    split: str
    horizon: int
    parts: dict[Side, dict[tuple[str, bool], Parts]]  # by metric, and whether net of onsets

    def sets(self, model: str) -> list[str]:
        """The sets of modalities that a model was trained with."""
        return [side.modalities for side in self.parts if side == Side(model, side.modalities)]

    def singles(self, model: str) -> list[str]:
        return sorted({name for name in self.sets(model) if "+" not in name} - {"all", "none"})

    def gains(self, model: str) -> Iterator[tuple[str, Side, Side]]:
        """What the stimulus adds: each contrast that the fits allow, and its two sides."""
        sets, names, full = self.sets(model), self.singles(model), Side(model)
        blind = Side("ar") if model == "arx" and Side("ar") in self.parts else Side(model, "none")
        pairs = [("alignment_gain", full, Side(model, "all", "mismatch"))]
        pairs += [("movie_share", full, blind)]
        for name in names:
            others = "+".join(other for other in names if other != name)
            pairs += [(f"unique_{name}", full, Side(model, others))]
            pairs += [(f"alone_{name}", Side(model, name), blind)]
        pairs += [("modalities", Side(model, a), Side(model, b)) for a, b in permutations(sets, 2)]
        for contrast, first, second in pairs if MODELS[model].sees_stimulus else ():
            if first in self.parts and second in self.parts:
                yield contrast, first, second

    def gap(self, first: Side, second: Side, metric: str, net: bool = True) -> Parts:
        return self.parts[first][metric, net] - self.parts[second][metric, net]

    def columns(self, parts: Parts) -> dict[str, np.ndarray]:
        return estimate(parts, CV_EXCESS if self.split == "cv" else 0)._asdict()

    def gain(self, first: Side, second: Side, metric: str) -> dict[str, np.ndarray]:
        """The columns of `first` minus `second`, net of run onsets."""
        with_onsets = self.gap(first, second, metric, net=False).mean()
        return self.columns(self.gap(first, second, metric)) | {"with_onsets": with_onsets}

    def metrics(self, side: Side) -> list[str]:
        return [metric for metric in METRICS if (metric, False) in self.parts[side]]

    def row(self, metric: str, found: Mapping[str, np.ndarray], **names: str) -> dict[str, Any]:
        values = {column: values[0] for column, values in found.items()}
        return {"split": self.split, "horizon": self.horizon, "metric": metric} | names | values


def comparisons(fits: Fits) -> list[Comparison]:
    """From each fit's split, model and modalities, and its parts. Random seeds are averaged."""
    by_seed = defaultdict(list)
    for fit, parts in fits:
        for (condition, horizon, *metric), part in parts.items():
            side = Side(fit["model"], fit["modalities"], condition)
            by_seed[(fit["split"], horizon), side, tuple(metric)].append(part)
    found: dict[tuple[str, int], Any] = defaultdict(lambda: defaultdict(dict))
    for (key, side, name), seeds in by_seed.items():
        found[key][side][name] = replace(seeds[0], totals=np.mean([s.totals for s in seeds], 0))
    return [Comparison(*key, dict(parts)) for key, parts in found.items()]


def interval_tables(compared: Sequence[Comparison]) -> dict[str, pd.DataFrame]:
    """The tables `intervals`, `differences`, `contrasts` and `movie_share`."""
    scores, differences, gains, shares = [], [], [], []
    for each in compared:
        for side, parts in each.parts.items():
            for metric in each.metrics(side):
                found = each.columns(parts[metric, False])
                scores.append(each.row(metric, found, **side._asdict()))
        models = [side for side in each.parts if side == Side(side.model)]
        for a, b in permutations(models, 2):
            for metric in each.metrics(a):
                found = each.columns(each.gap(a, b, metric, net=False))
                differences.append(each.row(metric, found, model=a.model, other=b.model))
        for full, metric in ((side, name) for side in models for name in each.metrics(side)):
            aligned = True  # where there is no Mismatch to beat
            for contrast, a, b in each.gains(full.model):
                names = {"model": a.model, "contrast": contrast, "modalities": a.modalities}
                row = each.row(metric, each.gain(a, b, metric), **names, other=b.beside(a))
                gains.append(row)
                if contrast == "alignment_gain":
                    aligned = row["low"] > 0
                elif contrast == "movie_share":
                    control = f"{a.model} with no stimulus" if b.model == a.model else b.model
                    shares.append(row | {"control": control, "passed": aligned and row["low"] > 0})
    key, net = ["split", "horizon", "metric", "model"], [*ESTIMATE, "with_onsets"]
    return {
        "intervals": pd.DataFrame(scores, columns=FIGURE + ESTIMATE),
        "differences": pd.DataFrame(differences, columns=[*key, "other", *ESTIMATE]),
        "contrasts": pd.DataFrame(gains, columns=[*key, "contrast", "modalities", "other", *net]),
        "movie_share": pd.DataFrame(shares, columns=[*key, "control", *net, "passed"]),
    }
