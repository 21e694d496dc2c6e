"""Neurosynth decoding and spin tests (paper, section 4.3.4)."""
