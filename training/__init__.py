"""From a log of answers to a bundle."""
