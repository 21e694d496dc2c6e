"""Closed-form fits: ridge regression, lagged stimulus responses and linear dynamics."""
