"""Networks, training, evaluation and ONNX export: the only home of PyTorch."""
