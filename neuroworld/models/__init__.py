"""Forecasters: one module each, named as in the config, and the one training loop."""
