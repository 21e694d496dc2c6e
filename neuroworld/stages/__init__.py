"""One entry point per rule: each reads, calls and writes."""
