"""From answers to model inputs, in numpy. Training calls this same code."""
