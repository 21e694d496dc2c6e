"""The paper's Tables 1 to 3, as TSV, Markdown and LaTeX."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from neuroworld.artefacts.store import write_text
from neuroworld.artefacts.tsv import read_tsv, write_tsv

METRICS = {"r": "r", "pearson": "Pearson", "cls_top10": "Cls@Top10"}
SCORES = (*METRICS.values(), "Pearson low", "Pearson high")
QUOTED = "quoted from the paper"

PUBLISHED = Path(__file__).with_name("published.tsv")  # Table 2 of the paper

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def by_horizon(scores: pd.DataFrame, intervals: pd.DataFrame) -> pd.DataFrame:
    """Table 3 for one data set: full-stimulus rollouts, averaged over seeds, best first."""
    key = ["split", "model", "horizon"]
    scores, intervals = (
        table[(table["condition"] == "rollout") & (table["modalities"] == "all")]
        for table in (scores, intervals)
    )
    figures = intervals.pivot(index=key, columns="metric", values="value")
    bounds = intervals[intervals["metric"] == "pearson"].set_index(key)[["low", "high", "seeds"]]
    pools = (
        scores[scores["metric"] == "cls_top10"]
        .groupby(key)[["origin_only", "pool", "chance"]]
        .mean()
    )
    shares = scores[scores["metric"] == "pearson"].groupby(key)["share_of_ceiling"].mean()
    rows = scores[scores["metric"] == "pearson"].drop_duplicates(key)
    table = rows[key].join(figures.reindex(columns=list(METRICS)).rename(columns=METRICS), on=key)
    table = table.join(
        bounds.rename(columns={"low": "Pearson low", "high": "Pearson high"}), on=key
    )
    table = table.join(pools, on=key).join(shares, on=key)
    table = table.join(rows[["runs", "runs_left_out", "prefix_tr", "inputs", "data"]])
    place = {name: pd.factorize(table[name])[0] for name in ("split", "horizon")}  # the config's
    return table.iloc[np.lexsort((-table["Pearson"], place["horizon"], place["split"]))]


def by_model(horizons: pd.DataFrame, layout: str) -> pd.DataFrame:
    """Table 2: the first horizon of Table 3, with the paper's figures on the same data set."""
    horizon = horizons["horizon"].iloc[0]
    ours = horizons[horizons["horizon"] == horizon]
    paper = read_tsv(PUBLISHED).set_index("layout")
    paper = paper[(paper.index == layout) & (paper["horizon"] == horizon)]
    paper = paper[paper["split"].isin(ours["split"])]
    quoted = paper.assign(model=paper["model"] + f" ({QUOTED})", prefix_tr=1, data=QUOTED)
    return pd.concat([ours, quoted], ignore_index=True) if len(quoted) else ours


def _cells(table: pd.DataFrame) -> list[list[str]]:
    def text(value: object, column: str) -> str:
        if pd.isna(value):
            return "n/a"
        if isinstance(value, float):
            return f"{value:.4f}" if column in SCORES else f"{round(value, 3):g}"
        return " ".join(str(value).split())

    rows = (list(map(text, row, table.columns)) for row in table.itertuples(index=False))
    return [[column.replace("_", " ") for column in table], *rows]


def markdown(table: pd.DataFrame) -> str:
    rows = [
        [re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", cell) for cell in row] for row in _cells(table)
    ]
    rows.insert(1, ["---"] * len(table.columns))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs the booktabs package."""
    escape = str.maketrans(LATEX)
    header, *rows = (" & ".join(c.translate(escape) for c in row) + r" \\" for row in _cells(table))
    columns = "".join("r" if pd.api.types.is_numeric_dtype(table[c]) else "l" for c in table)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def write_tables(
    layouts: dict[str, str], inputs: dict[str, list[Path]], outputs: dict[str, Path]
) -> None:
    """`layouts` is by the name of each data set, in the order of `inputs`."""
    parts: tuple[dict[str, pd.DataFrame], ...] = ({}, {}, {})
    for index, (name, layout) in enumerate(layouts.items()):
        summary, scores, intervals = (
            read_tsv(inputs[kind][index]) for kind in ("summaries", "scores", "intervals")
        )
        parts[0][name] = summary.assign(inputs=scores["inputs"].iloc[0])
        parts[2][name] = by_horizon(scores, intervals)
        parts[1][name] = by_model(parts[2][name], layout)
    for number, by_dataset in enumerate(parts, 1):
        table = pd.concat(by_dataset, names=["dataset"]).reset_index("dataset")
        write_tsv(outputs[f"table{number}_tsv"], table)
        write_text(
            outputs[f"table{number}_md"], markdown(filled := table.dropna(axis=1, how="all"))
        )
        write_text(outputs[f"table{number}_tex"], latex(filled))
