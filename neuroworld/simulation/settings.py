"""Settings of a simulated study. The defaults are the demo."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from neuroworld.settings import Settings


class Simulation(Settings):
    subjects: PositiveInt = 4
    movies: PositiveInt = 10
    movie_s: float = Field(default=60.0, ge=4)
    tr_s: PositiveFloat = 1.0
    planted_variance: float = Field(default=0.5, ge=0, lt=1)
    """The share of a responding parcel's variance that follows the movie; 0 gives a null study."""
    seed: NonNegativeInt = 0
