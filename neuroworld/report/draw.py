"""Draw all of a study's figures in one job, so that imports and the brain's views are paid once."""

from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.report import maps, plots
from neuroworld.report.brain import Brain, read_brain
from neuroworld.report.style import RC, add_notice

# These show every model, and name each, or else the data alone.
WITHOUT_ONE_MODEL = ("steps", "training", "adaptation", "lag", "strip")


def draw(name: str, table: pd.DataFrame, brain: Brain, split: str) -> Figure:
    """By the function of that name, with its model and split written below."""
    on_brain = getattr(maps, name, None)
    figure = on_brain(table, brain) if on_brain else getattr(plots, name)(table)
    source = f"Split: {split}."
    if name not in WITHOUT_ONE_MODEL:
        source = f"Model: {table['model'].iloc[0]}. {source}"
    add_notice(figure, table, source)
    return figure


def write_figures(
    tables: list[Path],
    atlas: Path,
    parcels: Path,
    place: dict[str, Any],
    split: str,
    suffixes: tuple[str, ...] = (".png", ".svg"),
) -> None:
    """Each figure is written beside its table. `place` is from `jobs.figures.atlas_place`."""
    brain = read_brain(atlas, parcels, **place)
    with matplotlib.rc_context(RC):
        for table in tables:
            figure = draw(table.stem, read_tsv(table), brain, split)
            # Laid out once: `savefig` would do it twice for each format.
            figure.set_dpi(RC["savefig.dpi"])
            figure.draw_without_rendering()
            figure.set_layout_engine(None)
            box = figure.get_tightbbox().padded(RC["savefig.pad_inches"])
            for suffix in suffixes:
                with atomic(table.with_suffix(suffix)) as scratch:
                    figure.savefig(scratch, bbox_inches=box, metadata={"Date": None})
