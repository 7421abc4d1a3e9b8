"""The gRPC contract and its Python client."""
