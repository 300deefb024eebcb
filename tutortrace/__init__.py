"""Knowledge tracing as a service.

The public interface is the command line, the HTTP API, and the names in `__all__` here, in
`tutortrace.client` and in `tutortrace.local`. All else is internal and may change.
"""

import os

# Student data passes through onnxruntime, which reads this when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Else torch compiles some of CUDA's products as it trains, and fails where there is no C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")

__version__ = "0.2.0"
__all__ = ["__version__"]
