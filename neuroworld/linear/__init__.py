"""Closed-form fits: the ridge, lag bases, and the linear parts of `neuroworld-plus`."""
