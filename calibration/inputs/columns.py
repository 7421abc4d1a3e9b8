"""Poses, points and forces from tables, in mm, s and N."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...arrays import Array
from ...errors import InputError
from ..solvers.streams import Poses
from .table import Table, parse_table, read_text

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_S_PER_UNIT = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_RAD_PER_UNIT = {"deg": np.pi / 180, "rad": 1.0}
_N_PER_UNIT = {"n": 1.0, "kn": 1000.0, "lbf": 4.448222, "kgf": 9.80665}
_UNITS = (*MM_PER_UNIT, *_S_PER_UNIT, *_RAD_PER_UNIT, *_N_PER_UNIT)

_XYZ, _ABC, _QUATERNION, _FORCE = "x y z", "a b c", "qx qy qz qw", "fx fy fz"
_MATRIX = " ".join(f"m{row}{column}" for row in range(3) for column in range(4))
_TIME = dict.fromkeys(("t", "time", "timestamp", "stamp"), "t")
_POSITION = {f"{prefix}{axis}": axis for axis in "xyz" for prefix in ("", "p", "pos", "position")}
_POSE_NAMES = {
    **_TIME,
    **{name: name for name in f"{_ABC} {_MATRIX} tx ty tz".split()},
    **{f"{p}{axis}": f"q{axis}" for axis in "xyzw" for p in ("q", "quat", "orientation")},
    **_POSITION,
    "q0": "qw",
}
_POINT_NAMES = {
    **_POSITION,
    **{axis: axis for axis in "rlaps"},
    **dict.fromkeys(("label", "name", "point", "landmark", "id"), "label"),
}
_FORCE_NAMES = {
    **_TIME,
    **{f"{prefix}{axis}": f"f{axis}" for axis in "xyz" for prefix in ("f", "force")},
    **dict.fromkeys(("f", "force"), "f"),
}
_KUKA_FRAME = re.compile(",".join(rf"\s*\b{axis}\s+(\S+?)\s*" for axis in "XYZABC") + "[,}]")


@dataclass(frozen=True)
class Points:
    points_mm: Array
    labels: list[str] | None
    space: str | None
    """LPS or RAS, where the file says so. The points are as written."""


@dataclass(frozen=True)
class Forces:
    times_s: Array | None
    forces_n: Array
    """(N, 3), or (N, 1) from a single load cell; NaN where a row is blank."""


def read_poses(path: Path, unit: str | None = None) -> Poses:
    """Quaternions, KUKA's A, B, C or matrices. A blank row is a lost pose, and reads as NaN."""
    text = read_text(path)
    if frames := _KUKA_FRAME.findall(text):
        text = "\n".join(["x_mm y_mm z_mm a_deg b_deg c_deg", *map(" ".join, frames)])
    table = parse_table(text, path.name, _POSE_NAMES, _UNITS)
    places = table.numeric_places()
    if not table.columns and len(places) == 4 and len(table.rows) % 4 == 0:
        matrices = table.numbers(places).reshape(-1, 4, 4)
        matrices[:, :3, 3] *= MM_PER_UNIT[unit or "mm"]
        return Poses.checked(None, matrices, path.name)
    columns = table.columns or _by_position(places, _pose_layout(table, places))
    matrices = np.tile(np.eye(4), (len(table.rows), 1, 1))
    if "m00" in columns:
        matrices[:, :3] = _plain(table, columns, _MATRIX).reshape(-1, 3, 4)
        matrices[:, :3, 3] = _scaled(table, columns, "m03 m13 m23", MM_PER_UNIT, unit)
        if "last0" in columns:
            matrices[:, 3] = _plain(table, columns, "last0 last1 last2 last3")
    else:
        # Trackers call the translation Tx, and force sensors the torque.
        shift = "tx ty tz" if "x" not in columns and "tx" in columns else _XYZ
        matrices[:, :3, 3] = _scaled(table, columns, shift, MM_PER_UNIT, unit)
        matrices[:, :3, :3] = (_from_abc if "a" in columns else _from_quaternions)(table, columns)
    return Poses.checked(_times_s(table, columns), matrices, path.name)


def read_points(path: Path, unit: str | None = None) -> Points:
    """A table of x, y, z, or a point list of 3D Slicer (.fcsv or .mrk.json)."""
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return _slicer_points(text, path.name)
    table = parse_table(text, path.name, _POINT_NAMES, _UNITS)
    places = table.numeric_places()
    if not table.columns and len(places) == 4:
        if (np.diff(table.numbers(places[:1]).ravel()) != 1).any():
            raise InputError(f"{path.name} has four columns of numbers; add a header with x, y, z")
        places = places[1:]
    columns = table.columns or _by_position(places, _layout(table, places, {3: _XYZ}))
    stated = re.search(r"CoordinateSystem\s*=\s*(RAS|LPS|0|1)", table.notes)
    space = stated and {"0": "RAS", "1": "LPS"}.get(stated[1], stated[1])
    axes = _XYZ
    if "x" not in columns and "s" in columns:
        space, axes = ("RAS", "r a s") if "r" in columns else ("LPS", "l p s")
    points_mm = _scaled(table, columns, axes, MM_PER_UNIT, unit)
    table.refuse_first(np.isnan(points_mm).any(axis=1), "a value is missing")
    labels = table.texts(columns["label"][0]) if "label" in columns else None
    if not table.columns and 0 not in table.numeric_places():
        labels = table.texts(0)
    return Points(points_mm, labels, space)


def read_forces(path: Path) -> Forces:
    table = parse_table(read_text(path), path.name, _FORCE_NAMES, _UNITS)
    places = table.numeric_places()
    layouts = {2: "t f", 3: _FORCE, 4: f"t {_FORCE}", 6: _FORCE, 7: f"t {_FORCE}"}
    columns = table.columns or _by_position(places, _layout(table, places, layouts))
    names = _FORCE if "fx" in columns else "fz" if "fz" in columns else "f"
    return Forces(_times_s(table, columns), _scaled(table, columns, names, _N_PER_UNIT))


Columns = Mapping[str, tuple[int, str]]


def _by_position(places: Sequence[int], names: str) -> Columns:
    return {name: (place, "") for name, place in zip(names.split(), places, strict=False)}


def _layout(table: Table, places: Sequence[int], layouts: Mapping[int, str]) -> str:
    if len(places) not in layouts:
        raise InputError(
            f"{table.name} has {len(places)} columns of numbers and no known header; "
            f"name them, for example: {next(iter(layouts.values()))}"
        )
    return layouts[len(places)]


def _pose_layout(table: Table, places: Sequence[int]) -> str:
    full = f"{_MATRIX} last0 last1 last2 last3"
    timeless = {7: f"{_XYZ} {_QUATERNION}", 6: f"{_XYZ} {_ABC}", 12: _MATRIX, 16: full}
    layouts = {count + 1: f"t {names}" for count, names in timeless.items()}
    lengths = np.linalg.norm(table.numbers(places[-4:]), axis=1)
    if abs(np.nanmedian(lengths) - 1) > 0.01:
        del timeless[7]
    return _layout(table, places, layouts | timeless)


def _plain(table: Table, columns: Columns, names: str) -> Array:
    if missing := [name for name in names.split() if name not in columns]:
        raise InputError(f"{table.name} has no column for {', '.join(missing)}")
    return table.numbers([columns[name][0] for name in names.split()])


def _scaled(
    table: Table, columns: Columns, names: str, scales: Mapping[str, float], unit: str | None = None
) -> Array:
    """A column with no unit of its own takes `unit`, its neighbours', or the first of `scales`."""
    values = _plain(table, columns, names)
    stated = [columns[name][1] for name in names.split()]
    if unknown := set(stated) - {"", *scales}:
        raise InputError(
            f"{table.name}: the unit {unknown.pop()} is not one of {', '.join(scales)}"
        )
    if unit and set(stated) - {"", unit}:
        raise InputError(f"the header of {table.name} says {max(stated)}, but the option {unit}")
    default = unit or max(stated) or next(iter(scales))
    return np.asarray(values * [scales[one or default] for one in stated])


def _times_s(table: Table, columns: Columns) -> Array | None:
    if "t" not in columns:
        return None
    times_s = _scaled(table, columns, "t", _S_PER_UNIT).ravel()
    table.refuse_first(np.isnan(times_s), "the time is missing")
    return times_s


def _from_quaternions(table: Table, columns: Columns) -> Array:
    quaternions = _plain(table, columns, _QUATERNION)
    lengths = np.linalg.norm(quaternions, axis=1)
    seen = lengths > 0  # trackers write zeros or blanks for a hidden tool
    table.refuse_first(
        seen & (np.abs(lengths - 1) > 0.02),
        "the quaternion's length is not 1; check the order of the columns",
    )
    rotations = np.full((len(seen), 3, 3), np.nan)
    if seen.any():
        rotations[seen] = Rotation.from_quat(quaternions[seen]).as_matrix()
    return rotations


def _from_abc(table: Table, columns: Columns) -> Array:
    angles_rad = _scaled(table, columns, _ABC, _RAD_PER_UNIT)
    stated = any(columns[name][1] for name in _ABC.split())
    if not stated and not (np.abs(angles_rad) > np.radians(2 * np.pi)).any():
        raise InputError(
            f"the angles in {table.name} could be degrees or radians; "
            "name the columns a_deg, b_deg, c_deg or a_rad, b_rad, c_rad"
        )
    rotations = Rotation.from_euler("ZYX", np.nan_to_num(angles_rad)).as_matrix()
    rotations[np.isnan(angles_rad).any(axis=1)] = np.nan
    return np.asarray(rotations)


def _slicer_points(text: str, name: str) -> Points:
    try:
        (markup,) = json.loads(text)["markups"]
        placed = [p for p in markup["controlPoints"] if p.get("positionStatus") != "undefined"]
        points = np.array([point["position"] for point in placed], np.float64).reshape(-1, 3)
        points_mm = np.asarray_chkfinite(points * MM_PER_UNIT[markup.get("coordinateUnits", "mm")])
        space = {"LPS": "LPS", "RAS": "RAS"}[markup.get("coordinateSystem", "LPS")]
        return Points(points_mm, [str(point.get("label", "")) for point in placed], space)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{name} is not one point list saved by 3D Slicer") from None
