"""The paper's Tables 1 to 3, as TSV, Markdown and LaTeX."""

import re
from pathlib import Path

import pandas as pd

from neuroworld.artefacts.store import write_text
from neuroworld.artefacts.tsv import read_tsv, write_tsv

METRICS = {"r": "r", "pearson": "Pearson", "cls_top10": "Cls@Top10"}
SCORES = (*METRICS.values(), "Pearson low", "Pearson high")
QUOTED = "quoted from the paper"

# Table 2 of the paper (r, Pearson, Cls@Top10 at 20 steps), by layout and split.
PUBLISHED = {
    ("algonauts", "random"): {
        "linear": (0.2722, 0.2275, 0.6338),
        "tribe": (0.2789, 0.2535, 0.6015),
        "mirage": (0.2771, 0.2535, 0.6426),
        "neuroworld": (0.2961, 0.2759, 0.8462),
    },
    ("algonauts", "season6"): {
        "linear": (0.2659, 0.2234, 0.6286),
        "tribe": (0.2726, 0.2492, 0.5909),
        "mirage": (0.2775, 0.2544, 0.6517),
        "neuroworld": (0.2934, 0.2729, 0.8488),
    },
    ("cinebrain", "random"): {
        "linear": (0.2400, 0.2169, 0.4857),
        "tribe": (0.0983, 0.0914, 0.1878),
        "mirage": (0.0806, 0.0859, 0.2044),
        "neuroworld": (0.2928, 0.2817, 0.7289),
    },
}
PUBLISHED_HORIZON = 20

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def by_horizon(scores: pd.DataFrame, intervals: pd.DataFrame) -> pd.DataFrame:
    """Table 3 for one data set: full-stimulus rollouts, averaged over seeds."""
    key = ["split", "model", "horizon"]
    scores, intervals = (
        table[(table["condition"] == "rollout") & (table["modalities"] == "all")]
        for table in (scores, intervals)
    )
    figures = intervals.pivot(index=key, columns="metric", values="value")
    bounds = intervals[intervals["metric"] == "pearson"].set_index(key)[["low", "high", "seeds"]]
    pools = scores[scores["metric"] == "cls_top10"].groupby(key)[["pool", "chance"]].mean()
    rows = scores[scores["metric"] == "pearson"].drop_duplicates(key)
    table = rows[key].join(figures.reindex(columns=list(METRICS)).rename(columns=METRICS), on=key)
    table = table.join(
        bounds.rename(columns={"low": "Pearson low", "high": "Pearson high"}), on=key
    )
    return table.join(pools, on=key).join(
        rows[["runs", "runs_left_out", "prefix_tr", "inputs", "data"]]
    )


def by_model(horizons: pd.DataFrame, layout: str) -> pd.DataFrame:
    """Table 2: the first horizon of Table 3, with the paper's figures on the same data set."""
    horizon = horizons["horizon"].iloc[0]
    ours = horizons[horizons["horizon"] == horizon]
    quoted = [
        {"split": split, "model": f"{model} ({QUOTED})", "horizon": horizon}
        | {"prefix_tr": 1, "data": QUOTED}
        | dict(zip(METRICS.values(), figures, strict=True))
        for split in ours["split"].unique()
        for model, figures in PUBLISHED.get((layout, split), {}).items()
        if horizon == PUBLISHED_HORIZON
    ]
    return pd.concat([ours, pd.DataFrame(quoted)]) if quoted else ours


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
        write_text(outputs[f"table{number}_md"], markdown(table))
        write_text(outputs[f"table{number}_tex"], latex(table))
