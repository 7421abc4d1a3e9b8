"""The calibration file: every link from a pixel to the patient, in one versioned JSON document."""

import hashlib
import json
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ValidationError, field_validator

from ..arrays import Array
from ..errors import InputError
from ..files import read_limited, write_atomically
from ..settings import Settings
from .links import ForceModel, HandEye, Lag, PhantomPlace, Preset, Registration, Stylus

VERSION = 1
_MAX_FILE_BYTES = 2**24


class Calibration(Settings):
    """Each `livecbct calibrate` command sets one link, and leaves the others."""

    format: Literal["livecbct-calibration"] = "livecbct-calibration"
    version: Literal[1] = 1
    presets: tuple[Preset, ...] = ()
    tracker_lag: Lag | None = None
    force_lag: Lag | None = None
    hand_eye: HandEye | None = None
    stylus: Stylus | None = None
    phantom: PhantomPlace | None = None
    registration: Registration | None = None
    force: ForceModel | None = None

    @field_validator("presets")
    @classmethod
    def _named_once(cls, presets: tuple[Preset, ...]) -> tuple[Preset, ...]:
        if len({preset.name for preset in presets}) < len(presets):
            raise ValueError("two presets have one name")
        return presets

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def tracker_lag_s(self) -> float:
        """A frame stamped t goes with the pose stamped t + this."""
        return self.tracker_lag.lag_s if self.tracker_lag else 0.0

    @property
    def force_lag_s(self) -> float:
        """A frame stamped t goes with the force stamped t + this."""
        return self.force_lag.lag_s if self.force_lag else 0.0

    def gaps(self, volume_id: str | None = None) -> list[str]:
        """Why pixels cannot be placed in this volume, with each fix. Empty when they can."""
        gaps = [
            f"preset {preset.name} has no probe calibration; run `livecbct calibrate probe`"
            for preset in self.presets
            if preset.probe_from_pixel is None
        ]
        if not self.presets:
            gaps.append("the probe is not calibrated; run `livecbct calibrate probe`")
        if self.registration is None:
            if not (self.hand_eye and self.hand_eye.world == "cbct"):
                gaps.append("the patient is not registered; run `livecbct calibrate landmarks`")
        elif volume_id and self.registration.volume_id not in (None, volume_id):
            gaps.append("the registration is for another volume; register this one")
        return gaps

    @property
    def lps_from_source(self) -> Array:
        """From the frame that poses are given in. With neither link, poses are already LPS."""
        lps_from_source = np.eye(4)
        if self.registration:
            lps_from_source = lps_from_source @ self.registration.lps_from_reference
        if self.hand_eye:
            lps_from_source = lps_from_source @ self.hand_eye.world_from_base
        return lps_from_source

    def tool_from_pixel(self, preset: int) -> Array:
        """To the frame whose poses are given: the probe's marker, or a robot's flange."""
        probe_from_pixel = self.presets[preset].probe_from_pixel
        if probe_from_pixel is None:
            raise InputError(self.gaps()[0])
        if self.hand_eye and self.hand_eye.probe_frame == "eye":
            return np.asarray(np.array(self.hand_eye.hand_from_eye) @ probe_from_pixel)
        return np.array(probe_from_pixel)

    def lps_from_pixel(self, preset: int, pose: Array) -> Array:
        """The whole chain, for one pose or a stack of them, as the pose source gives it."""
        return np.asarray(self.lps_from_source @ pose @ self.tool_from_pixel(preset))


def load_calibration(path: Path) -> Calibration:
    """Messages leave out the path, which may name a patient."""
    content = read_limited(path, _MAX_FILE_BYTES, "the calibration file")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the calibration file is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != "livecbct-calibration":
        raise InputError("this is not a calibration file written by `livecbct calibrate`")
    if (version := document.get("version")) != VERSION:
        raise InputError(
            f"the calibration file has version {version}, and this livecbct reads {VERSION}; "
            "upgrade livecbct or calibrate again"
        )
    try:
        return Calibration.model_validate(document)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise InputError(f"the calibration file is refused: {'; '.join(faults)}") from None


def save_calibration(calibration: Calibration, path: Path) -> None:
    write_atomically(path, calibration.model_dump_json(indent=1, exclude_none=True) + "\n")
