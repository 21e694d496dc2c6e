"""Settings for feature extraction."""

from neuroworld.settings import Settings


class Extraction(Settings):
    """The config's `features` section."""
