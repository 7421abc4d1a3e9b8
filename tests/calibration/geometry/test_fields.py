import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livecbct.calibration.geometry import fields

CORE = np.s_[16:-16, 16:-16]


def smooth_field(seed):
    coarse = np.random.default_rng(seed).uniform(-4, 4, (4, 4, 2)).astype(np.float32)
    return cv2.resize(coarse, (96, 80), interpolation=cv2.INTER_CUBIC)


def test_fields_pull_back():
    moving = np.zeros((20, 30), np.uint8)
    moving[9, 12] = 255
    assert fields.warp(moving, np.full((20, 30, 2), (2, -1), np.float32))[10, 10] == 255


@given(st.integers(0, 1000))
def test_composition_equals_two_warps(seed):
    first, then, image = smooth_field(seed), smooth_field(seed + 1), fields.pixel_grid(80, 96)
    twice = fields.warp(fields.warp(image, first), then)
    assert np.abs(fields.warp(image, fields.compose(first, then)) - twice)[CORE].max() < 0.06


@given(st.integers(0, 1000))
def test_the_inverse_undoes_a_field_and_its_negation_does_not(seed):
    field = smooth_field(seed)
    assert fields.round_trip_residual_px(fields.invert(field), field)[CORE].max() < 0.05
    assert fields.round_trip_residual_px(-field, field)[CORE].max() > 0.1


def test_jacobian_of_a_linear_map_is_its_determinant():
    linear = np.array([[1.2, 0.3], [-0.1, 0.7]], np.float32)
    field = fields.pixel_grid(8, 9) @ (linear - np.eye(2)).T
    assert fields.jacobian_determinant(field) == pytest.approx(np.linalg.det(linear), abs=1e-5)


def test_resizing_scales_each_component_by_its_own_axis():
    resized = fields.resize_field(np.ones((10, 20, 2), np.float32), 30, 10)
    assert resized.shape == (30, 10, 2)
    assert np.allclose(resized, (0.5, 3))
