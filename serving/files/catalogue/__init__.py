"""Reads files of items, skills and class rosters."""
