"""The live model, which learns from each answer with no training run."""
