"""Geometry, volumes and solvers: arrays in, results out, no devices."""
