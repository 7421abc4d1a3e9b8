"""The running daemon: alignment, the worker, the case, and what leaves it."""
