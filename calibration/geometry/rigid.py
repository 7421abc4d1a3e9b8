"""4x4 transforms, named `a_from_b`, with translations in mm."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Array
from ...errors import InputError

# Trackers send float32 or four printed decimals; a scale error of 0.2% is 0.2 mm in 100.
_ORTHONORMAL_TOLERANCE = 2e-3


def checked_rigid(values: ArrayLike, name: str) -> Array:
    """Return 16 numbers, by rows, as a rigid transform, or say why they are not one."""
    matrix = np.array(values, dtype=np.float64)
    if matrix.size != 16:
        raise InputError(f"{name} has {matrix.size} numbers; a 4x4 transform has 16")
    matrix = matrix.reshape(4, 4)
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} holds a value that is not finite")
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError(f"the last row of {name} is not 0 0 0 1; is it transposed?")
    rotation = matrix[:3, :3]
    if np.abs(rotation.T @ rotation - np.eye(3)).max() > _ORTHONORMAL_TOLERANCE:
        raise InputError(f"{name} scales or shears; it must only rotate and translate")
    if np.linalg.det(rotation) < 0:
        raise InputError(f"{name} is mirrored; one axis has the wrong sign")
    return matrix


def rigid(rotation_vector_rad: ArrayLike, translation_mm: ArrayLike) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = cv2.Rodrigues(np.asarray(rotation_vector_rad, dtype=np.float64))[0]
    matrix[:3, 3] = translation_mm
    return matrix


def rotation_vector_rad(a_from_b: Array) -> Array:
    rotation = a_from_b[:3, :3]
    skew = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)] / 2
    sine, cosine = float(np.linalg.norm(skew)), (np.trace(rotation) - 1) / 2
    if cosine < 0:
        return np.asarray(cv2.Rodrigues(np.ascontiguousarray(rotation))[0]).ravel()
    # OpenCV rounds angles under 1e-5 rad to zero, which stalls numerical derivatives.
    return np.asarray(skew / np.sinc(np.arctan2(sine, cosine) / np.pi))


def transform_points(a_from_b: Array, points_b: ArrayLike) -> Array:
    """Map (..., 3) points by any affine 4x4."""
    return np.asarray(np.asarray(points_b) @ a_from_b[:3, :3].T + a_from_b[:3, 3])


def interpolate_rigid(start: Array, end: Array, fraction: float) -> Array:
    """Slerp the rotation and move the origin along a straight line."""
    turn_rad = rotation_vector_rad(end[:3, :3] @ start[:3, :3].T)
    between = rigid(fraction * turn_rad, start[:3, 3] + fraction * (end[:3, 3] - start[:3, 3]))
    between[:3, :3] = between[:3, :3] @ start[:3, :3]
    return between
