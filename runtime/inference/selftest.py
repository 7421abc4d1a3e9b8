"""A model's self-test: speckle under a known press, and the field that PyTorch gave for it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import Array
from ...errors import InputError
from ...settings import Settings
from .settings import Precision

FORCES_N = (2.0, 6.0)
SAMPLES = 24
TOLERANCE_PX: dict[Precision, float] = {"fp32": 0.01, "fp16": 0.1}
# The known field varies by several pixels. One that varies less than this ignores the images.
MIN_SPREAD_PX = 0.01


def known_press(height: int, width: int) -> tuple[Array, Array, Array]:
    """Moving, target and the true field: a squeeze of one part in 16 along depth.

    Integer arithmetic on numpy's frozen generator gives the same bytes on every platform.
    """
    rng = np.random.RandomState(0)

    def smooth_noise(rows: int, columns: int) -> Array:
        noise = rng.randint(-64, 65, (2 * height + rows - 1, width + columns - 1), dtype=np.int32)
        down = sliding_window_view(noise, rows, axis=0).sum(axis=-1)
        return np.asarray(sliding_window_view(down, columns, axis=1).sum(axis=-1))

    tissue = np.clip(110 + smooth_noise(2, 4) // 4 + smooth_noise(9, 25) // 20, 0, 255)
    rows = np.arange(height)
    above, part = np.divmod(17 * rows, 16)
    target = (tissue[above] * (16 - part[:, None]) + tissue[above + 1] * part[:, None]) // 16
    field_px = np.zeros((height, width, 2), np.float32)
    field_px[..., 1] = rows[:, None] / 16
    return tissue[:height].astype(np.uint8), target.astype(np.uint8), field_px


def _sampled(field_px: Array) -> Array:
    rows, columns = (
        (2 * np.arange(SAMPLES) + 1) * length // (2 * SAMPLES) for length in field_px.shape[:2]
    )
    return np.asarray(field_px[np.ix_(rows, columns)].reshape(-1, 2))


def _require_motion(field_px: Array) -> None:
    if not np.isfinite(field_px).all():
        raise InputError("the self-test failed: the field is not finite")
    if np.ptp(field_px.reshape(-1, 2).T.copy(), axis=1).max() < MIN_SPREAD_PX:
        raise InputError(
            "the self-test failed: the model sees no motion in a known press; "
            "its weights are untrained or were not all loaded"
        )


class SelfTest(Settings):
    expected_px: list[tuple[float, float]]
    known_error_px: float
    no_motion_error_px: float

    @classmethod
    def record(cls, field_px: Array) -> "SelfTest":
        """From the reference implementation's answer to `known_press`."""
        _require_motion(field_px)
        found, truth = _sampled(field_px), _sampled(known_press(*field_px.shape[:2])[2])
        return cls(
            expected_px=found.astype(float).round(4).tolist(),
            known_error_px=float(np.linalg.norm(found - truth, axis=1).mean()),
            no_motion_error_px=float(np.linalg.norm(truth, axis=1).mean()),
        )

    @property
    def follows_motion(self) -> bool:
        return self.known_error_px < self.no_motion_error_px / 2

    def verify(self, field_px: Array, precision: Precision) -> float:
        """Return how far a backend's answer is from the reference, or raise if it is too far."""
        _require_motion(field_px)
        if len(self.expected_px) != SAMPLES**2:
            raise InputError("the self-test is incomplete; export the model again")
        drift_px = float(np.abs(_sampled(field_px) - self.expected_px).max())
        if drift_px > TOLERANCE_PX[precision]:
            raise InputError(
                f"the self-test failed: the field is {drift_px:.3g} px from the reference, "
                f"and {precision} may be {TOLERANCE_PX[precision]} px"
            )
        return drift_px
