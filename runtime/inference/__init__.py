"""The ONNX contract and the backends that run it."""

import os

# onnxruntime reads this at import. Without it, it stores a device id and uploads usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
