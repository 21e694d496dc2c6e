"""Settings of the world model. The defaults are those of `neuroworld`, the paper's model."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from neuroworld.settings import Settings
from neuroworld.training.settings import Schedule, Size, Transformer


class Dynamics(Settings):
    """Stage 1, LDL."""

    latents: Size = "auto"
    """`auto` is one for each parcel, or fewer when there is little training data."""
    whitening: float = Field(default=1.0, ge=0, le=1)
    """The encoder starts at principal components (0), at their whitening (1), or between."""
    encoder_hidden: NonNegativeInt = 0
    """Width of each network's nonlinear branch; with 0 the encoder is linear."""
    latent_lags: Size = 3
    """Latents that the predictor's linear path reads. `auto` covers about 6 s."""
    transformer: Transformer = Transformer()
    window_tr: int = Field(default=20, ge=2)
    stride_tr: PositiveInt = 20
    sigreg_weight: NonNegativeFloat = 0.1
    """λ of Eq. 9, divided by the number of latents because Eq. 7 sums over them."""
    sigreg_directions: PositiveInt = 128
    schedule: Schedule = Schedule(epochs=50, learning_rate=2e-4, warmup_steps=100)


class Readout(Settings):
    """Stage 2, LRD."""

    trunk_hidden: NonNegativeInt = 64
    """Width of the shared trunk's nonlinear branch."""
    stride_tr: PositiveInt = 20
    schedule: Schedule = Schedule(epochs=200, learning_rate=1e-3, warmup_steps=500)


class World(Settings):
    dynamics: Dynamics = Dynamics()
    readout: Readout = Readout()
