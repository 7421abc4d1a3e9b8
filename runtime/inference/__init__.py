"""The ONNX contract and the backends that run it."""
