"""Settings for Neurosynth decoding."""

from neuroworld.settings import Settings


class Decoding(Settings):
    """The config's `decoding` section."""
