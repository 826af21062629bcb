"""The baselines: what a careful researcher would write or install for the same work."""
