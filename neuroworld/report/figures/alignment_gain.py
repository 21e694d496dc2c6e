"""The paper's Fig. 7."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.gain_panels import draw_gain


def draw(table: pd.DataFrame) -> Figure:
    return draw_gain(table, "Aligned minus Mismatch")
