"""Geometry, volumes and solvers: arrays in, results out, no devices."""

from .volumes.reading import SeriesChoiceError, read_volume
from .volumes.volume import Volume
from .volumes.writing import write_volume

__all__ = ["SeriesChoiceError", "Volume", "read_volume", "write_volume"]
