"""Each stage timed beside its peer, and checks that need real data."""
