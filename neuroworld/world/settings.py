"""Settings of the two stages. The schedules are the paper's (section 4.1.5)."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from neuroworld.settings import Settings
from neuroworld.training.settings import Probability, Schedule, Size, Transformer


class Latent(Settings):
    """What stage 1 needs to know of any latent model."""

    latents: Size = "auto"
    """`auto` is one for each parcel, or fewer when there is little training data."""
    whitening: float = Field(default=1.0, ge=0, le=1)
    """The encoder starts at principal components (0), at their whitening (1), or between."""
    encoder_hidden: NonNegativeInt = 0
    """Width of each network's nonlinear branch; with 0 the encoder is linear."""
    latent_lags: Size = "auto"
    """Steps that the predictor's linear path reads. `auto` covers about 6 s."""
    transformer: Transformer = Transformer()
    window_tr: int = Field(default=20, ge=2)
    stride_tr: Size = "auto"
    """Between training windows. `auto` is 20, or less so that a short study has 1,600."""
    sigreg_weight: NonNegativeFloat = 2.0
    """λ of Eq. 9, divided by the number of latents because Eq. 7 sums over them."""
    sigreg_directions: PositiveInt = 64
    schedule: Schedule = Schedule(epochs=50, learning_rate=2e-4, weight_decay=0.1)


class Dynamics(Latent):
    """Stage 1, LDL."""

    encoder_rate: NonNegativeFloat = 0.1
    """The fMRI encoder's learning rate, as a share of the schedule's."""
    action_dropout: Probability = 0.3
    """Of the stimulus features."""


class Readout(Settings):
    """Stage 2, LRD."""

    trunk_hidden: NonNegativeInt = 64
    """Width of the shared trunk's nonlinear branch."""
    stride_tr: Size = "auto"
    schedule: Schedule = Schedule(
        epochs=200, learning_rate=1e-3, warmup_steps=500, weight_decay=0.1
    )
