"""Study layouts: each module reads one layout into the same two tables."""
