"""A student's state: how answers advance it, and how a worker keeps it current."""
