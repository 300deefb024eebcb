"""Parses the text of a cell as a number, a mark, a name or a time."""
