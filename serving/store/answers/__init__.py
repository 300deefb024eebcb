"""Stored answers. Only the engine may call what changes them."""
