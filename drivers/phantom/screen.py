"""The scanner's screen: the fan, a depth ruler, and text that must not be taken for tissue."""

import cv2
import numpy as np

from ...arrays import Array
from ...calibration.geometry import fields
from ...calibration.geometry.fan import Crop, Fan, Ruler, Sector
from .echoes import LINES, SAMPLES
from .probes import Probe

SCREEN_SHAPE = (600, 800)

_TOP_PX, _HEIGHT_PX = 80, 448
_RULER = Crop(left_px=736, top_px=70, width_px=56, height_px=470)


class Screen:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        edge_mm = np.full(2, probe.aperture_mm / 2)
        (_, half_width_mm), (top_mm, _) = probe.from_beams(edge_mm, np.array([0, probe.depth_mm]))
        pixel_mm = float(probe.depth_mm - top_mm) / (_HEIGHT_PX - 1)
        width_px = 2 * int(half_width_mm / pixel_mm)
        middle_px = (width_px - 1) / 2

        self.probe_from_pixel = np.diag([pixel_mm, pixel_mm, pixel_mm, 1])
        self.probe_from_pixel[:2, 3] = -middle_px * pixel_mm, top_mm
        sector = None
        if probe.radius_mm:
            sector = Sector(
                apex_x_px=middle_px,
                apex_y_px=-(probe.radius_mm + top_mm) / pixel_mm,
                near_radius_px=probe.radius_mm / pixel_mm,
                far_radius_px=(probe.radius_mm + probe.depth_mm) / pixel_mm,
                half_angle_deg=np.degrees(probe.half_angle_rad),
            )
        left_px = (SCREEN_SHAPE[1] - width_px) // 2
        crop = Crop(left_px=left_px, top_px=_TOP_PX, width_px=width_px, height_px=_HEIGHT_PX)
        self.fan = Fan(crop=crop, sector=sector)

        grid_mm = fields.pixel_grid(*self.fan.shape) * pixel_mm + self.probe_from_pixel[:2, 3]
        along_mm, range_mm = probe.to_beams(grid_mm[..., 0], grid_mm[..., 1])
        line = (along_mm / probe.aperture_mm + 0.5) * (LINES - 1)
        self._beam_from_pixel = np.dstack((line, range_mm / probe.depth_mm * (SAMPLES - 1)))
        self._beam_from_pixel = self._beam_from_pixel.astype(np.float32)
        self._backgrounds: dict[float, Array] = {}
        self.ruler = Ruler.seen_on(self._background(1.0), _RULER)

    def show(self, beams: Array, depth_scale: float) -> Array:
        """A change of depth keeps the fan's outline, the hard case: only the ruler tells."""
        screen = self._background(depth_scale).copy()
        picture = fields.sample(beams, self._beam_from_pixel)
        np.copyto(self.fan.crop.cut(screen), picture, where=self.fan.mask)
        return screen

    def _background(self, depth_scale: float) -> Array:
        if depth_scale in self._backgrounds:
            return self._backgrounds[depth_scale]
        screen = self._backgrounds[depth_scale] = np.zeros(SCREEN_SHAPE, np.uint8)
        screen[:40] = 38
        depth_mm = self._probe.depth_mm * depth_scale
        _write(screen, "PHANTOM, SIMULATED    ID 0000", 14, 26)
        _write(screen, f"{self._probe.name}   Abdomen   MI 0.9   TIS 0.3", 470, 26)
        for row, text in enumerate(("2D", "Gn 54", "DR 52", f"D {depth_mm / 10:.1f}")):
            _write(screen, text, 14, 90 + 22 * row)
        screen[380:520, 16:28] = np.linspace(255, 0, 140)[:, None]
        pixel_mm, top_mm = self.probe_from_pixel[1, (1, 3)]
        for mark_mm in range(0, int(depth_mm) + 1, 5):
            row = round(_TOP_PX + (mark_mm / depth_scale - top_mm) / pixel_mm)
            screen[row - 1 : row + 1, 742 : 748 if mark_mm % 10 else 754] = 210
            if mark_mm % 20 == 0:
                _write(screen, str(mark_mm // 10), 760, row + 5)
        return screen


def no_signal_card() -> Array:
    """What a capture card sends when its cable is pulled."""
    screen = np.full(SCREEN_SHAPE, 30, np.uint8)
    _write(screen, "NO SIGNAL", 290, 310, scale=1.4)
    return screen


def _write(screen: Array, text: str, left_px: int, base_px: int, scale: float = 0.5) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(screen, text, (left_px, base_px), font, scale, (210,), 1, cv2.LINE_AA)
