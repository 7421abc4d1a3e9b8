import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from livecbct.calibration.inputs.columns import read_forces, read_points, read_poses
from livecbct.calibration.inputs.plus_config import read_plus_config
from livecbct.errors import InputError
from support.calibration_data import random_poses, write_table

POINTS = [[1234.5, -2.25, 30], [4, 5.5, -6], [0.125, 8, 9]]
POSES = random_poses(np.random.default_rng(0), 8, turn_rad=1)
TIMES_S, SHIFTS_MM = np.arange(8) / 10 + 5, POSES[:, :3, 3]
QUATERNIONS = Rotation.from_matrix(POSES[:, :3, :3]).as_quat()
ABC_DEG = Rotation.from_matrix(POSES[:, :3, :3]).as_euler("ZYX", degrees=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "1234.5,-2.25,30\n4,5.5,-6\n0.125,8,9",
        "\ufeffX;Y;Z\r\n1.234,5;-2,25;30\r\n;;\r\n4;5,5;-6\r\n0,125;8;9\r\n",
        "Landmarks of 3 May 2026\n\nx [mm]  y [mm]  z [mm]\n1234.5 -2.25 30\n4 5.5 -6\n.125 8 9\n",
        "1234,5 -2,25 30\n4 5,5 -6\n0,125 8 9",
        'sep=,\nId,z,y,x\n"A, b",30,\u22122.25,"1,234.5"\n#2,-6,5.5,4\nc,9,8,0.125\nTotal,1,2,3',
        "name\tx\ty\tz\nRib 1\t1 234.5\t-2.25\t30\nRib 2\t4\t5.5\t-6\nRib 3\t0.125\t8\t9\nThe end",
        "name, x, y, z\nRib 1, 1234.5, -2.25, 30\nRib 2, 4, 5.5, -6\nRib 3, 0.125, 8, 9",
        "# x_m y_m z_m\n1.2345 -2.25e-3 0.03\n# 1 2 3\n0.004 0.0055 -0.006\n1.25E-4 0.008 0.009",
        ",1,1234.5,-2.25,30,\n,2,4,5.5,-6,\n,3,0.125,8,9,",
    ],
)
def test_points_as_people_save_them(saved, text):
    np.testing.assert_allclose(read_points(saved(text)).points_mm, POINTS)


@given(
    st.lists(st.tuples(*[st.integers(-(10**7), 10**7)] * 3), min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), ("|", ".")]),
    st.booleans(),
)
def test_any_numbers_come_back(saved, rows, marks, header):
    separator, point = marks
    values = np.array(rows) / 100
    lines = [separator.join(f"{value:.2f}".replace(".", point) for value in row) for row in values]
    text = "\n".join([separator.join("xyz")] * header + lines)
    np.testing.assert_allclose(read_points(saved(text)).points_mm, values)


@given(st.text('0123456789,;.\t\n "#-exyzt', max_size=80))
def test_any_text_is_read_or_refused_cleanly(saved, text):
    for reader in (read_points, read_poses, read_forces):
        try:
            assert reader(saved(text)) is not None
        except InputError as error:
            assert "table.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n4,five,6", "line 3: 'five' is not a number"),
        ("x,y,z\n#DIV/0!,2,3\n4,5,6\n7,8,9", "line 2"),
        ("x,y,z\n1,2,3\n4,,6\n7,8,9", "line 3: a value is missing"),
        ("x,y,z\n1,2,3\n4,5,5,6\n7,8,9", "line 3: 4 values"),
        ("x\ty\tz\n1,234\t2\t3\n4\t5\t6", "line 2: '1,234' could hold a decimal comma"),
        ("x,y\n1,2\n3,4", "no column for z"),
        ("x,y,z,x\n1,2,3,4", "two columns for x"),
        ("x (ft),y (ft),z (ft)\n1,2,3", "unit ft"),
        ("up,down,sideways\n1,2,3\n4,5,6", "names are not known"),
        ("5,1,2,3\n9,4,5,6", "add a header"),
        ("x\0,\0y\0", "UTF-8"),
        ("", "no table"),
    ],
)
def test_doubt_is_a_refusal_that_names_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(saved(text))


def test_point_lists_of_3d_slicer(saved):
    head = "# Markups fiducial file version = 4.11\n# CoordinateSystem = RAS\n"
    head += "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    rows = [f"node_{i},{x},{y},{z},0,0,0,1,1,1,0,F-{i},," for i, (x, y, z) in enumerate(POINTS)]
    found = read_points(saved(head + "\n".join(rows)))
    assert (found.points_mm.tolist(), found.labels[1], found.space) == (POINTS, "F-1", "RAS")
    controls = [{"label": "a", "position": point} for point in POINTS]
    markups = {"markups": [{"coordinateSystem": "LPS", "controlPoints": controls}]}
    found = read_points(saved(json.dumps(markups, indent=1)))
    assert (found.points_mm.tolist(), found.space) == (POINTS, "LPS")


@pytest.mark.parametrize(
    ("header", "columns", "timed"),
    [
        ("", (TIMES_S, SHIFTS_MM, QUATERNIONS), True),
        ("", (SHIFTS_MM, QUATERNIONS), False),
        ("", (TIMES_S, SHIFTS_MM, ABC_DEG), True),
        ("", (SHIFTS_MM, ABC_DEG), False),
        ("", (TIMES_S, POSES.reshape(8, 16)), True),
        ("", (POSES[:, :3].reshape(8, 12),), False),
        ("", (POSES.reshape(32, 4),), False),
        ("x,y,z,qx,qy,qz,qw,Tx,Ty,Tz", (SHIFTS_MM, QUATERNIONS, ABC_DEG), False),
        ("Q0,Qx,Qy,Qz,Tx,Ty,Tz", (QUATERNIONS[:, [3, 0, 1, 2]], SHIFTS_MM), False),
        (
            "Time (ms),X (m),Y (m),Z (m),A [rad],B [rad],C [rad]",
            (TIMES_S * 1000, SHIFTS_MM / 1000, np.radians(ABC_DEG)),
            True,
        ),
    ],
)
def test_every_form_of_pose(tmp_path, header, columns, timed):
    poses = read_poses(write_table(tmp_path / "poses.csv", header, *columns))
    np.testing.assert_allclose(poses.matrices, POSES, atol=1e-5)
    assert poses.times_s == (pytest.approx(TIMES_S) if timed else None)


def test_kuka_frames_turn_about_z_then_y_then_x(saved):
    text = "DECL E6POS P1={X 10.0,Y 20.0,Z 30.0,A 90.0,B 0.0,C 90.0,S 2,T 35}\n"
    expected = [[0, 0, 1, 10], [1, 0, 0, 20], [0, 1, 0, 30], [0, 0, 0, 1]]
    np.testing.assert_allclose(read_poses(saved(text)).matrices[0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ((SHIFTS_MM, np.radians(ABC_DEG)), "degrees or radians"),
        ((TIMES_S, QUATERNIONS, SHIFTS_MM), "quaternion's length"),
        (((POSES * (1, 1, -1, 1)).reshape(8, 16),), "mirrored"),
        ((POSES.transpose(0, 2, 1).reshape(8, 16),), "transposed"),
        ((SHIFTS_MM, TIMES_S, TIMES_S), "5 columns"),
    ],
)
def test_doubtful_poses_are_refused(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_poses(write_table(tmp_path / "poses.csv", "", *columns))


def test_a_lost_pose_is_a_gap_and_units_must_agree(saved):
    path = saved("t,x_m,y_m,z_m,qx,qy,qz,qw\n1,0,0,1,0,0,0,1\n2,,,,,,,\n3,0,0,0,0,0,0,0")
    assert read_poses(path).seen[:, 2, 3].tolist() == [1000]
    with pytest.raises(InputError, match="says m, but the option mm"):
        read_poses(path, "mm")


def test_forces_in_other_units_beside_torques(saved):
    forces = read_forces(
        saved("t_ms;Fx (lbf);Fy (lbf);Fz (lbf);Tx (Nm)\n10;1;0;-2,0;9\n20;0;0;0;9")
    )
    assert forces.times_s == pytest.approx((0.01, 0.02))
    assert forces.forces_n[0] == pytest.approx((4.4482, 0, -8.8964), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<a>", "not a PLUS configuration"),
        ('<a><Landmark Position="1 2"/></a>', "not 3 numbers"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a/>', "entities"),
    ],
)
def test_a_bad_plus_file_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_plus_config(saved(text))
