"""Tells live ultrasound from a frozen screen or a cine loop, both of which get fresh timestamps.

A capture card's noise differs from pixel to pixel. A scanner's own noise has the grain of its
speckle, so even a still phantom changes in patches. That counts as life, and so does
a change that motion explains, for speckle as fine as the pixels.
"""

from collections import deque
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...arrays import Array
from ...calibration.geometry.fan import Fan
from ...proto.update import State
from .frame import Picture
from .saved import Saved, packed
from .settings import StepSettings
from .states import Refusal
from .view import Placed, travel_mm

_PATCH_PX = 4
_PATCHES = 1024
# The stillest real clip changes by 0.48 grey² in 0.4 s.
_MIN_CHANGE_GREY2 = 0.1
# Of the pixels' own variance, for capture noise that is not quite white.
_NOISE_SHARE = 0.04
# No capture card adds 14 grey levels of noise.
_MAX_NOISE_GREY2 = 400
# Shifts explain a tenth of noise, and a fifth once it has been through JPEG.
_MIN_SHIFTED_SHARE = 0.35
# A 20 Hz scanner repeats its picture for this long on a faster card.
_REPEAT_S = 0.06
_MAX_UNSEEN_MM = 1.0
_CINE_PICTURES = 600
_CINE_RUN = 3


@dataclass(eq=False)
class _Seen:
    patches: Array
    time_ns: int
    pose: Array | None
    """The corners of the picture in the patient."""
    speed_mm_s: float = 0


class Liveness:
    def __init__(self, settings: StepSettings) -> None:
        self._settings = settings
        self._last: _Seen | None = None
        self._cine = _Cine() if settings.detect_cine else None
        self._frozen = False

    def forget_poses(self) -> None:
        if self._last:
            self._last.pose = None
        if self._cine:
            self._cine.forget_poses()

    def save(self) -> dict[str, Array]:
        if self._last is None:
            return {}
        self._last = _Seen(self._last.patches, self._last.time_ns, None)
        return packed(
            "live", patches=self._last.patches, time_ns=self._last.time_ns, frozen=self._frozen
        )

    def load(self, saved: Saved) -> None:
        if "live.patches" in saved:
            self._last = _Seen(saved["live.patches"], saved["live.time_ns"].item(), None)
            self._frozen = saved["live.frozen"].item()

    def check(
        self, picture: Picture, time_ns: int, placed: Placed | None, speed_mm_s: float
    ) -> bool:
        """Whether the picture is a new one. `speed_mm_s` is how fast the tissue was moving."""
        pose = placed.corners_lps if placed else None
        patches = picture.ultrasound.take(_patch_indices(picture.fan))
        if self._last is None or _differ(patches, self._last.patches):
            self._last, self._frozen = _Seen(patches, time_ns, pose, speed_mm_s), False
            if self._cine:
                self._cine.add(self._last)
        else:
            still_s = (time_ns - self._last.time_ns) / 1e9
            allowed_mm = _MAX_UNSEEN_MM * (1 if still_s > _REPEAT_S else 2)
            # While things move, the picture is wrong long before the time is up.
            self._frozen |= (
                still_s >= self._settings.frozen_after_s
                or travel_mm(self._last.pose, pose) > allowed_mm
                or (still_s > 2 * _REPEAT_S and self._last.speed_mm_s * still_s > _MAX_UNSEEN_MM)
            )
        if self._frozen:
            raise Refusal(State.FROZEN, "the ultrasound is frozen; unfreeze the scanner")
        if self._cine and self._cine.playing:
            raise Refusal(State.FROZEN, "the scanner replays old pictures; return it to live")
        return self._last.time_ns == time_ns


class _Cine:
    """Finds pictures that come again in their old order.

    Regular motion also repeats itself. A replay differs: it starts with a jump, or the probe is
    not where it was the first time.
    """

    def __init__(self) -> None:
        self._seen: deque[_Seen] = deque(maxlen=_CINE_PICTURES)
        self._means = np.zeros((_CINE_PICTURES, _PATCHES), np.float32)
        self._squares = np.full(_CINE_PICTURES, np.inf, np.float32)
        self._count = 0
        self._steps: deque[float] = deque(maxlen=8)
        self._age = 0
        self._run = 0
        self._suspect = False
        self.playing = False

    def forget_poses(self) -> None:
        for seen in self._seen:
            seen.pose = None

    def add(self, now: _Seen) -> None:
        means = now.patches.mean(axis=0, dtype=np.float32) - np.float32(64)
        square = means @ means
        distances = self._squares - 2 * (self._means @ means) + square
        step = float(distances[(self._count - 1) % _CINE_PICTURES])
        age = (self._count - 1 - int(distances.argmin())) % _CINE_PICTURES + 1
        if _CINE_RUN < age <= len(self._seen) and not _differ(
            now.patches, self._seen[-age].patches
        ):
            if not self._run or abs(age - self._age) > 1:
                self._run, self._suspect = 0, step > 2 * max(self._steps)
            self._run, self._age = self._run + 1, age
            moved = travel_mm(self._seen[-age].pose, now.pose) > _MAX_UNSEEN_MM
            self._suspect |= moved
            self.playing |= moved or (self._suspect and self._run >= _CINE_RUN)
        else:
            self._run, self.playing = 0, False
        if self._seen:
            self._steps.append(step)
        slot = self._count % _CINE_PICTURES
        self._means[slot], self._squares[slot] = means, square
        self._seen.append(now)
        self._count += 1


def _differ(patches: Array, others: Array) -> bool:
    change = patches.astype(np.float32) - others
    white = float(change.var())
    in_patches = float(change.mean(axis=0).var()) - white / _PATCH_PX**2
    return (
        in_patches > _MIN_CHANGE_GREY2 + _NOISE_SHARE * white
        or white > _MAX_NOISE_GREY2
        or _shifted_share(change, others + change / 2) > _MIN_SHIFTED_SHARE
    )


def _shifted_share(change: Array, grey: Array) -> float:
    """How much of the change a small shift of each patch explains, along the better axis."""
    square = np.reshape((change - change.mean(), grey), (2, _PATCH_PX, _PATCH_PX, -1))
    shares = []
    for steps, greys in (square, square.swapaxes(1, 2)):
        between, slope = steps[1:] + steps[:-1], greys[1:] - greys[:-1]
        along, steep = ((slope * other).sum(axis=(0, 1)) for other in (between, slope))
        shares.append((along**2 / (steep + 0.25)).sum() / ((between**2).sum() + 4 * _PATCHES))
    return float(max(shares))


@lru_cache(maxsize=16)
def _patch_indices(fan: Fan) -> Array:
    """(pixels of a patch, patches): flat indices, spread over the fan."""
    height, width = fan.shape
    corners = np.argwhere(fan.mask[::_PATCH_PX, ::_PATCH_PX]) * _PATCH_PX
    # Steps of the golden ratio cannot fall in step with the rows.
    top, left = corners[(np.arange(_PATCHES) * 0.6180339887 % 1 * len(corners)).astype(int)].T
    down, across = np.indices((_PATCH_PX, _PATCH_PX)).reshape(2, -1, 1)
    rows, columns = np.minimum(top + down, height - 1), np.minimum(left + across, width - 1)
    return np.asarray(rows * width + columns)
