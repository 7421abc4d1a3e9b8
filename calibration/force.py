"""The force calibration applied live: pressing force from a raw reading, and the tare."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import InputError
from .links import ForceModel, as_vector

MAX_TARE_SHIFT_N = 2.0
_MIN_TARE_SAMPLES = 5
_MAX_TARE_WANDER_N = 0.3


def contact_force_n(model: ForceModel, force_n: ArrayLike, pose: Array | None) -> Array:
    """The reading less bias and weight, in the sensor's axes. Takes one sample or stacks of them.

    `force_n` starts Fx, Fy, Fz. `pose` is as the pose source gives it.
    """
    contact_n = np.asarray(force_n, dtype=np.float64)[..., :3] - model.bias_n
    if not any(model.weight_n):
        return np.asarray(contact_n)
    if pose is None:
        raise InputError("the probe's weight cannot be taken off the force without its pose")
    in_probe_n = np.array(model.weight_n) @ pose[..., :3, :3]
    return np.asarray(contact_n - in_probe_n @ np.array(model.sensor_from_probe)[:3, :3].T)


def pressing_force_n(model: ForceModel, force_n: ArrayLike, pose: Array | None) -> float:
    return float(contact_force_n(model, force_n, pose) @ model.press_axis)


def tared(
    model: ForceModel,
    forces_n: Sequence[ArrayLike] | Array,
    poses: Array | None,
    image_shows_contact: bool,
    max_shift_n: float | None = MAX_TARE_SHIFT_N,
) -> ForceModel:
    """The model with its bias set from readings in air, each with its pose or all with one.

    A dry probe presses without an image, so a zero that is over `max_shift_n` into pressing is
    refused too. Pass None where the model's bias was never measured.
    """
    if image_shows_contact:
        raise InputError("tare refused: the probe is in contact; lift it clear of the patient")
    if len(forces_n) < _MIN_TARE_SAMPLES:
        raise InputError("tare refused: too few force samples arrived; check the sensor")
    left_n = contact_force_n(model, np.asarray(forces_n), poses)
    if not np.isfinite(left_n).all():
        raise InputError("tare refused: the sensor's readings are not valid")
    pressing_n = left_n @ model.press_axis
    # Means of parts, so that a noisy sensor passes and a hand or a breathing chest does not.
    wander_n = np.ptp([part.mean() for part in np.array_split(pressing_n, 4)])
    if wander_n > _MAX_TARE_WANDER_N:
        raise InputError(
            f"tare refused: the force changed by {wander_n:.1f} N; hold the probe still, in air"
        )
    if max_shift_n is not None and pressing_n.mean() > max_shift_n:
        raise InputError(
            f"tare refused: the sensor reads {pressing_n.mean():.1f} N of contact; lift the probe, "
            "or calibrate the force again if it is already in air"
        )
    return model.model_copy(update={"bias_n": as_vector(left_n.mean(axis=0) + model.bias_n)})
