"""One worker: its students' states, its caches, and the one way to write."""
