"""What the movie adds in each parcel to a forecast from the seed alone."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.paint import paint_differences
from neuroworld.report.style import new_figure
from neuroworld.report.views import draw_views


def draw(table: pd.DataFrame) -> Figure:
    figure = new_figure(4.4)
    draw_views(figure, paint_differences(table["share"]), "Δr, with minus without the movie")
    return figure
