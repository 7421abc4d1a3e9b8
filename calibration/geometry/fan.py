"""Where the ultrasound lies on a scanner's screen.

Past the crop, every pixel coordinate in the project is (column, row) of the cropped image, with
pixel centres at whole numbers. The probe is at the top.
"""

import base64
from functools import lru_cache

import cv2
import numpy as np
from pydantic import Field, field_validator, model_validator

from ...arrays import Array, Mask
from ...errors import InputError
from ...settings import Settings

MAX_SIDE_PX = 8192
_RULER_SIDE_PX = 256


class Crop(Settings):
    """A rectangle of the screen."""

    left_px: int = Field(default=0, ge=0)
    top_px: int = Field(default=0, ge=0)
    width_px: int = Field(ge=1, le=MAX_SIDE_PX)
    height_px: int = Field(ge=1, le=MAX_SIDE_PX)

    def cut(self, screen: Array) -> Array:
        """A view of this part of a grey or colour screen."""
        height, width = screen.shape[:2]
        right, bottom = self.left_px + self.width_px, self.top_px + self.height_px
        if right > width or bottom > height:
            raise InputError(
                f"the video is {width}x{height}, but the crop reaches to {right}x{bottom}; "
                "restore the scanner's video size or calibrate again"
            )
        return screen[self.top_px : bottom, self.left_px : right]


class Sector(Settings):
    """The ring sector of a convex probe, in cropped pixels. The apex is usually above the crop."""

    apex_x_px: float
    apex_y_px: float
    near_radius_px: float = Field(ge=0)
    far_radius_px: float = Field(gt=0)
    half_angle_deg: float = Field(gt=0, le=90)

    @model_validator(mode="after")
    def _has_depth(self) -> "Sector":
        if self.far_radius_px <= self.near_radius_px:
            raise ValueError("far_radius_px must be greater than near_radius_px")
        return self


class Fan(Settings):
    """The pixels that show tissue: the whole crop for a linear probe, or a sector of it."""

    crop: Crop
    sector: Sector | None = None

    @classmethod
    def whole(cls, height: int, width: int) -> "Fan":
        return cls(crop=Crop(width_px=width, height_px=height))

    @model_validator(mode="after")
    def _shows_tissue(self) -> "Fan":
        if not self.mask.any():
            raise ValueError("the sector lies outside the crop; its apex is in cropped pixels")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.crop.height_px, self.crop.width_px

    @property
    def mask(self) -> Mask:
        """True on tissue. Shared between callers, so read-only."""
        return _mask(self.shape, self.sector)

    def cut(self, screen: Array) -> Array:
        """The grey ultrasound of a grey or BGR uint8 screen, black outside the fan."""
        image = _grey(self.crop.cut(screen))
        return image.copy() if self.sector is None else np.asarray(image * self.mask)


class Ruler(Settings):
    """The part of the screen that changes with depth, zoom or flip, and with nothing else.

    `picture_png` is that part as it looked at calibration. Without it, the ruler is compared with
    its look at the first keyframe.
    """

    area: Crop
    picture_png: str | None = Field(default=None, max_length=200_000)

    @classmethod
    def seen_on(cls, screen: Array, area: Crop) -> "Ruler":
        png = cv2.imencode(".png", cls(area=area).cut(screen))[1]
        return cls(area=area, picture_png=base64.b64encode(png.tobytes()).decode())

    @field_validator("picture_png")
    @classmethod
    def _decodes(cls, text: str | None) -> str | None:
        if text is not None:
            _decode_png(text)
        return text

    @property
    def picture(self) -> Array | None:
        return None if self.picture_png is None else _decode_png(self.picture_png)

    def cut(self, screen: Array) -> Array:
        """The ruler in grey, at the size at which it is stored and compared."""
        size = min(self.area.width_px, _RULER_SIDE_PX), min(self.area.height_px, _RULER_SIDE_PX)
        return cv2.resize(_grey(self.area.cut(screen)), size, interpolation=cv2.INTER_AREA)


def _grey(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _decode_png(text: str) -> Array:
    data = np.frombuffer(base64.b64decode(text, validate=True), np.uint8)
    picture = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE) if data.size else None
    if picture is None:
        raise ValueError("picture_png is not a PNG in base64")
    return picture


@lru_cache(maxsize=16)
def _mask(shape: tuple[int, int], sector: Sector | None) -> Mask:
    mask = np.ones(shape, np.bool_)
    if sector is not None:
        across = np.arange(shape[1], dtype=np.float32) - sector.apex_x_px
        down = np.arange(shape[0], dtype=np.float32)[:, None] - sector.apex_y_px
        radius = np.hypot(across, down)
        mask &= (radius >= sector.near_radius_px) & (radius <= sector.far_radius_px)
        mask &= down >= radius * np.cos(np.radians(sector.half_angle_deg))
    mask.flags.writeable = False
    return mask
