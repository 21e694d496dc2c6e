"""Settings of the linear core."""

from pydantic import NonNegativeFloat, NonNegativeInt

from neuroworld.settings import Settings


class CoreSettings(Settings):
    stimulus_history_s: NonNegativeFloat = 40.0
    """Smooth filters over this much past stimulus, before the origin too; 0 is one lagged bin."""
    stimulus_axes: NonNegativeInt = 32
    """Principal axes of each wide layer group, beside learnt ones; 0 ignores the stimulus."""
    relevance: bool = True
    """Give each layer group, each feature and each filter its own penalty."""
    adaptation: bool = True
    """Add the saturation, size and amount of change of each feature of a narrow modality."""
    subject_responses: bool = True
    """A shrunk correction per subject to where the stimulus acts."""
    subject_dynamics: bool = True
    """A shrunk correction per subject to the linear path."""
    own_lags: NonNegativeInt = 12
    """Volumes that each parcel's and each latent's own autoregression reads; 0 leaves them out."""
    second_fit: bool = True
    """Once all choices are made, fit the linear core again on `train` and `val` together."""
