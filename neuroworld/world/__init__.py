"""The parts of the world model and its two training stages (paper, section 3)."""
