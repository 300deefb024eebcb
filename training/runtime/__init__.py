"""The training loop, checkpoints, the time budget and ranks."""
