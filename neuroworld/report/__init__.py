"""Figures and the report, drawn from saved tables."""
