"""Settings of the forecasters."""

from neuroworld.settings import Settings


class ModelSettings(Settings):
    """The config's `model_settings` section."""
