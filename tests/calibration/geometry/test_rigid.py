import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from livecbct.calibration.geometry import rigid as rigids
from livecbct.errors import InputError

turns = st.tuples(*[st.floats(-1.7, 1.7)] * 3)


@given(turns)
def test_rotation_vector_round_trips(turn):
    matrix = rigids.checked_rigid(rigids.rigid(turn, (1, 2, 3)).ravel(), "pose")
    assert rigids.rotation_vector_rad(matrix) == pytest.approx(turn, abs=1e-9)


@given(turns, turns, st.floats(0, 1))
def test_interpolation_agrees_with_scipy(first, second, fraction):
    between = rigids.interpolate_rigid(
        rigids.rigid(first, (0, 0, 0)), rigids.rigid(second, (10, 0, -4)), fraction
    )
    turned = Slerp([0, 1], Rotation.from_rotvec([first, second]))(fraction).apply([1, 2, 3])
    expected = turned + fraction * np.array([10, 0, -4])
    assert rigids.transform_points(between, [1, 2, 3]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.eye(3), "9 numbers"),
        (np.diag([1, 1, np.nan, 1]), "not finite"),
        (rigids.rigid((0, 0, 0), (5, 0, 0)).T, "transposed"),
        (np.diag([1, 1, 1.01, 1]), "scales"),
        (np.diag([1, 1, -1, 1]), "mirrored"),
    ],
)
def test_a_transform_that_is_not_rigid_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        rigids.checked_rigid(values, "pose")
