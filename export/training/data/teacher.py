"""Teacher flows for real pairs: OpenCV's DIS, or any ONNX optical-flow model."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from ....arrays import Array
from ....calibration.geometry.fields import compose, resize_field, warp
from ....errors import InputError

# From uint8 (moving, target) to the field that pulls moving onto target.
Teacher = Callable[[Array, Array], Array]


def dis_teacher() -> Teacher:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return lambda moving, target: flow.calc(target, moving, None)  # type: ignore[call-overload,unused-ignore]


def teach(teacher: Teacher, moving: Array, middle: Array, target: Array) -> Array:
    """The direct flow or the one through the middle frame, whichever warps better."""
    candidates = teacher(moving, target), compose(teacher(moving, middle), teacher(middle, target))
    return min(candidates, key=lambda flow_px: cv2.norm(warp(moving, flow_px), target, cv2.NORM_L1))
