"""Bundles, onnxruntime sessions, predictors and the similarity index."""
