"""Bundles, onnxruntime sessions, batching, predictors and the similarity index."""
