"""Measurements of speed, memory and accuracy. `python -m benchmarks --help` lists them."""

import tutortrace  # noqa: F401  (turns onnxruntime's telemetry off, before anything imports it)
