"""The scoring protocol, metrics, intervals and the causality audit."""
