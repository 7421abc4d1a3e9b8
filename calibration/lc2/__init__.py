"""Rigid refinement of ultrasound against a volume by LC2 (Wein et al., 2008)."""

from .refinement import refine
from .types import Lc2Frame, Lc2Result, Lc2Settings

__all__ = ["Lc2Frame", "Lc2Result", "Lc2Settings", "refine"]
