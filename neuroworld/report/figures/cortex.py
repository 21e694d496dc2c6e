"""The paper's Fig. 4: Pearson per parcel."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.paint import paint_scores
from neuroworld.report.style import new_figure
from neuroworld.report.views import draw_views


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(4.4)
    label = f"Pearson r, {table['horizon'].iloc[0]}-step rollout of {table['model'].iloc[0]}"
    draw_views(figure, paint_scores(table["pearson"]), label)
    return figure
