"""The paper's Fig. 8."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.gain_panels import draw_gain


def draw(table: pd.DataFrame) -> Figure:
    return draw_gain(table, "Multimodal minus best unimodal")
