"""A stylus' tip, from poses taken while it swivels in a divot."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...errors import InputError
from .streams import held_out, least_swing_deg, robust_weights

_MIN_POSES = 12
_MIN_SWING_DEG = 5.0


@dataclass(frozen=True)
class PivotFit:
    tip_mm: Array
    held_out_off_mm: Array
    """(N, 3): the tip in poses left out of a trial fit, less that fit's pivot."""


def fit_pivot(reference_from_stylus: Array) -> PivotFit:
    poses = reference_from_stylus
    if len(poses) < _MIN_POSES:
        raise InputError(f"{len(poses)} poses are too few; at least {_MIN_POSES} are needed")
    if (swing_deg := least_swing_deg(poses[:, :3, :3])) < _MIN_SWING_DEG:
        raise InputError(
            f"too little rotation: the stylus swings {swing_deg:.1f} degrees about its second "
            "axis; swivel it in a cone of 30 degrees"
        )
    if np.ptp(poses[:, :3, 3], axis=0).max() < 1:
        raise InputError("the marker moves less than a millimetre; are the poses in metres?")
    apart = held_out(len(poses))
    tip_mm, pivot_mm = _solve(poses[~apart])
    return PivotFit(_solve(poses)[0], poses[apart, :3] @ (*tip_mm, 1) - pivot_mm)


def _solve(poses: Array) -> tuple[Array, Array]:
    design = np.concatenate((poses[:, :3, :3], np.tile(-np.eye(3), (len(poses), 1, 1))), axis=2)
    root = np.ones((len(poses), 1))
    for _ in range(10):
        weighted = (design * root[..., None]).reshape(-1, 6)
        solution = np.linalg.lstsq(weighted, -(poses[:, :3, 3] * root).ravel(), rcond=None)[0]
        errors_mm = np.linalg.norm(design @ solution + poses[:, :3, 3], axis=1)
        root = np.sqrt(robust_weights(errors_mm, 1e-6))[:, None]
    return solution[:3], solution[3:]
