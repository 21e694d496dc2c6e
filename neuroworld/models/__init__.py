"""Forecasters: a module and a row of the catalogue for each, and the functions that fit them."""
