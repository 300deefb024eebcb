"""Reads a log of answers into a checked, sorted table."""
