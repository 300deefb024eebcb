"""Students, their ids, their classes, and who has been erased."""
