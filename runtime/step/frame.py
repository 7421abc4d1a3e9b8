"""What the step takes. A recording stores exactly this, so a replay gives the same results."""

from dataclasses import dataclass

from ...arrays import Array
from ...calibration.geometry.fan import Fan


@dataclass(frozen=True)
class Picture:
    """All that is kept of a scanner screen."""

    ultrasound: Array
    """Grey uint8, cropped, and black outside the fan."""
    fan: Fan
    preset: int = 0
    """Which of the calibrated depth presets the screen shows."""
    layout: int = 0
    """Changes when a ruler that has no calibrated picture changes its look."""
    fault: str = ""
    """Why the screen cannot be used, such as a depth that was never calibrated."""


@dataclass(frozen=True)
class Frame:
    """A picture, with the pose and the force at the moment the scanner took it."""

    time_ns: int
    picture: Picture
    lps_from_pixel: Array | None
    """4x4, taking (column, row, 0, 1) of the cropped ultrasound to patient mm."""
    force_n: float | None = None
    """Pressing is positive."""
    pose_fault: str = ""
    """Why there is no pose."""
    force_fault: str = ""
    """Why there is no force. Empty where no sensor is configured."""
