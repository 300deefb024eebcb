"""Writes exports, and keeps outputs from overwriting inputs or the store."""
