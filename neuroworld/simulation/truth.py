"""What the simulated study plants: which Schaefer-1000 parcels respond to what, and how late."""

import numpy as np

from neuroworld.fmri.schaefer import schaefer_names

PEAK_DELAY_S = 5.0  # of the hemodynamic response
ABSENT = (533, 903)  # parcels with no grayordinate in fs_LR 32k

# Somatomotor-network parcels on and around Heschl's gyrus, left and right.
AUDITORY_LEFT = (*range(83, 92), 93, 95, 98, 99, 101, 102, 103, *range(107, 112))
AUDITORY_RIGHT = (*range(585, 589), *range(590, 600), 601, 604, 605, 606, 608, 609, 610, 613, 614)
LEFT_INFERIOR_FRONTAL = (421, 423, 426, 430, 432, 433, 436)


def planted_parcels() -> dict[str, np.ndarray]:
    """Ascending parcel ids by modality; no parcel responds to two."""
    return {
        "video": _named("_Vis_"),
        "audio": np.array([*AUDITORY_LEFT, *AUDITORY_RIGHT]),
        "text": np.union1d(_named("_Default_Temp_"), LEFT_INFERIOR_FRONTAL),
    }


def _named(part: str) -> np.ndarray:
    ids = [i for i, name in enumerate(schaefer_names(1000), 1) if part in name]
    return np.setdiff1d(ids, ABSENT)
