"""Scores models on a log or on the store, with serving's own code and no training library."""
