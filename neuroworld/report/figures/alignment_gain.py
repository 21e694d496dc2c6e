"""The paper's Fig. 7."""

import pandas as pd
from matplotlib.figure import Figure

from neuroworld.report.gain_panels import draw_gain


def draw(table: pd.DataFrame) -> Figure:
    remark = "" if table["value"].notna().any() else ": the test film is too short for Mismatch"
    return draw_gain(table, f"Aligned minus Mismatch{remark}")
