"""A student's state, and how answers advance it."""
