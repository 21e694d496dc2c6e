"""The demo's simulated study, with its planted truths."""
