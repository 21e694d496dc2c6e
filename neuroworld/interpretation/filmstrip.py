"""The table of the paper's Fig. 2: frames, sound and BOLD on one clock."""

import base64
import io
from itertools import islice

import numpy as np
import pandas as pd
from PIL import Image

from neuroworld.artefacts.rows import Stimulus
from neuroworld.interpretation.figure_tables import Selection
from neuroworld.stimuli.media import frames_at, sound_blocks

SPAN_S, FRAMES, FRAME_PX, SOUND_BLOCK_S = 48.0, 8, 240, 0.05


def strip(selection: Selection) -> pd.DataFrame:
    """Rows of three kinds: `frame` (a JPEG in base64), `sound` (RMS) and `bold`."""
    bold = selection.tables["traces"].join(selection.parcels, on="id")
    bold = bold[bold["film_s"] <= bold["film_s"].min() + SPAN_S].rename(columns={"truth": "value"})
    start_s, end_s = max(bold["film_s"].min(), 0), bold["film_s"].max()
    viewing = dict(bold.iloc[0][["subject", "run", "stimulus"]])
    stimulus = Stimulus(**selection.settings["stimuli"][viewing["stimulus"]])
    parts = [bold[["film_s", "value", "id", "name"]].assign(kind="bold")]
    if stimulus.audio:
        first, last = round(start_s / SOUND_BLOCK_S), round(end_s / SOUND_BLOCK_S)
        blocks = sound_blocks(stimulus.audio, SOUND_BLOCK_S, stimulus.clip_s, stimulus.audio_track)
        levels = [np.sqrt(np.mean(block**2)) for block in islice(blocks, first, last)]
        times_s = (first + 0.5 + np.arange(len(levels))) * SOUND_BLOCK_S
        parts.append(pd.DataFrame({"kind": "sound", "film_s": times_s, "value": levels}))
    if stimulus.video:
        times_s = start_s + (np.arange(FRAMES) + 0.5) * (end_s - start_s) / FRAMES
        jpegs = [_jpeg(frame) for frame in frames_at(stimulus.video, times_s, stimulus.clip_s)]
        parts.append(pd.DataFrame({"kind": "frame", "film_s": times_s, "jpeg": jpegs}))
    return pd.concat(parts, ignore_index=True).assign(**viewing)


def _jpeg(pixels: np.ndarray) -> str:
    """Small enough for one cell of a spreadsheet, so that the table alone redraws the figure."""
    picture, buffer = Image.fromarray(pixels), io.BytesIO()
    picture.thumbnail((FRAME_PX, FRAME_PX))
    picture.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
