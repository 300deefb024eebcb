"""Decisions and checks that are built on predictions."""
