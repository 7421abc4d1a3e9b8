"""The step's table in the configuration file."""

from typing import Literal

from pydantic import Field

from ...settings import Settings


class StepSettings(Settings):
    slice_size_px: int = Field(default=512, ge=64, le=2048, multiple_of=4)
    slice_margin_mm: float = Field(default=40, ge=0, le=500)
    """How far the slice reaches past the ultrasound."""

    max_plane_gap_mm: float = Field(default=1.5, gt=0, le=5)
    """How far, anywhere in the fan, the present plane may lie from its keyframe's."""
    sweep_reach_mm: float = Field(default=8, gt=0)
    """How far across planes a sweep may chain keyframes without finding the tissue at rest."""
    min_contact_force_n: float = Field(default=0.2, ge=0)
    max_keyframe_force_n: float = Field(default=4, gt=0)
    """Raise this only if the CBCT was taken with the probe pressing as hard."""
    force_noise_n: float = Field(default=0.05, gt=0)

    probe_correction: Literal["pose", "gaussian"] = "pose"
    """How the probe's travel is taken out of the field: exactly, or by the paper's profile."""
    gaussian_sigma_mm: float = Field(default=60, gt=0)

    fade_mm: float = Field(default=30, gt=0)
    """Where the field has faded to zero outside the fan. Large motion lengthens it."""
    bone_hu: float = 200

    frozen_after_s: float = Field(default=0.35, gt=0, le=5)
    detect_cine: bool = True
    """Turn off only to play a looped file on purpose."""
