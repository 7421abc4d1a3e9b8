"""How the body moves under a probe, a finger and its own breath.

The middle section is solved once for a unit load on each node of the skin, relaxed and as
stiffened by the deepest press. A moment then costs one small contact problem and a sum of those
solutions. Every plane moves as the middle one does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ...arrays import Array
from ...calibration.geometry import fields
from .anatomy import Anatomy
from .elasticity import Mesh
from .probes import Probe
from .tissues import FIXED_BONE, MOVING_BONE, YOUNG_KPA, Tissue

DEEPEST_PRESS_MM = 15.0
# What couples the probe through its gel. It is taken to move nothing, so that a keyframe at light
# contact shows the tissue exactly as the CBCT does.
LIGHT_CONTACT_N = 1.0
GRID_MM = 2.5
GRID_CORNER_MM = (-115.0, -15.0)

_COLUMNS, _ROWS, _GRID_ROWS = 93, 51, 72
_TOUCHABLE = slice(16, 77)
_GEL_MM = 2.0  # The probe loses the skin over this much lift.
_LOADED_LENGTH_MM = 30.0  # Along z: turns plane strain's N/mm into N.
_DOUBLING_STRAIN = 0.3
_FRICTION = 0.1
_FINGER_FROM_PROBE_MM, _FINGER_WIDTH_MM = -42.0, 6.0
_WALL_MM = 24.0


@dataclass(frozen=True)
class Moment:
    """What is done to the body. The probe stays square to the skin, and rides on the breath."""

    press_mm: float = 0.0  # Past first touch; negative in the air.
    x_mm: float = 0.0
    z_mm: float = 0.0
    tilt_deg: float = 0.0  # About the face's long axis, so out of the plane.
    breath_mm: float = 0.0  # The largest motion of any organ.
    finger_n: float = 0.0  # On the skin beside the probe.
    drag: float = 0.0  # The share of full friction, along x, from -1 to 1.


@dataclass(frozen=True, eq=False)
class Contact:
    tip_y_mm: float
    roll_rad: float
    coupling: float  # 1 on the skin, 0 in the air.
    force_n: float
    skin_loads: Array  # N/mm on each node of the skin, inwards.
    drag_loads: Array  # The same, along x.
    stiffening: float


class Mechanics:
    def __init__(self, anatomy: Anatomy, probe: Probe) -> None:
        self._probe = probe
        across_mm = GRID_CORNER_MM[0] + GRID_MM * np.arange(_COLUMNS)
        skin_mm = anatomy.skin_y_mm(across_mm)
        self._x_mm, self._skin_mm = across_mm[_TOUCHABLE], skin_mm[_TOUCHABLE]
        self._slope = np.gradient(np.convolve(skin_mm, np.ones(17) / 17, "same"), GRID_MM)
        self._slope = self._slope[_TOUCHABLE]

        depth_mm = GRID_MM * np.arange(_ROWS)
        x_mm, y_mm = np.broadcast_arrays(across_mm[:, None], skin_mm[:, None] + depth_mm)
        young_mpa, fixed = _materials(anatomy, x_mm, y_mm)
        mesh = Mesh(np.stack((x_mm, y_mm), axis=-1), fixed)

        count = len(self._x_mm)
        unit_loads = np.zeros((2, count, _COLUMNS, _ROWS, 2))
        for axis in (0, 1):
            unit_loads[axis, :, _TOUCHABLE, 0, axis] = np.eye(count)
        solve = mesh.solver(young_mpa)
        dragged, relaxed = solve(unit_loads)
        # The diaphragm pushes the organs across the section and against the wall.
        breath = solve(
            (depth_mm > _WALL_MM)[:, None] * np.broadcast_to((1, -0.45), (*x_mm.shape, 2))
        )
        breath /= np.linalg.norm(breath, axis=-1).max()
        self._breath_lift = breath[_TOUCHABLE, 0, 1]

        self._compliance = [relaxed[:, _TOUCHABLE, 0, 1]] * 2
        deepest = np.tensordot(self.contact(Moment(DEEPEST_PRESS_MM)).skin_loads, unit_loads[1], 1)
        secant_mpa = young_mpa
        for _ in range(3):
            moved_mm = solve(deepest)
            strain = mesh.strain(moved_mm) * DEEPEST_PRESS_MM / moved_mm[_COLUMNS // 2, 0, 1]
            secant_mpa = np.sqrt(secant_mpa * young_mpa * (1 + (strain / _DOUBLING_STRAIN) ** 2))
            solve = mesh.solver(secant_mpa)
        stiffened = solve(unit_loads[1])
        self._compliance[1] = stiffened[:, _TOUCHABLE, 0, 1]
        cases = np.concatenate((relaxed, stiffened, dragged, breath[None]), dtype=np.float32)
        self._cases = cases.swapaxes(1, 2).reshape(len(cases), -1)

        grid = fields.pixel_grid(_GRID_ROWS, _COLUMNS)
        self._mesh_from_grid = grid.copy()
        self._mesh_from_grid[..., 1] += (GRID_CORNER_MM[1] - skin_mm) / GRID_MM

    def contact(self, moment: Moment) -> Contact:
        """Press the rigid probe into the skin: it pushes where it touches, and never pulls."""
        from_tip_mm = self._x_mm - moment.x_mm
        slope = float(np.interp(moment.x_mm, self._x_mm, self._slope))
        face_mm = slope * from_tip_mm - self._probe.face_rise_mm(from_tip_mm)
        gap_mm = self._skin_mm + moment.breath_mm * self._breath_lift - face_mm
        tip_y_mm = float(gap_mm.min()) + moment.press_mm

        stiffening = float(np.clip(moment.press_mm / DEEPEST_PRESS_MM, 0, 1))
        compliance = (1 - stiffening) * self._compliance[0] + stiffening * self._compliance[1]
        finger = np.exp(-0.5 * ((from_tip_mm - _FINGER_FROM_PROBE_MM) / _FINGER_WIDTH_MM) ** 2)
        finger *= moment.finger_n / _LOADED_LENGTH_MM / finger.sum()
        overlap_mm = tip_y_mm - gap_mm - compliance @ finger
        loads = np.zeros_like(overlap_mm)
        near = overlap_mm > 0
        if near.any():
            root = cholesky(compliance[np.ix_(near, near)])
            loads[near] = nnls(root, solve_triangular(root, overlap_mm[near], trans="T"))[0]

        coupling = float(np.clip(1 + moment.press_mm / _GEL_MM, 0, 1))
        force_n = LIGHT_CONTACT_N * coupling + _LOADED_LENGTH_MM * float(loads.sum())
        drag = _FRICTION * moment.drag * loads
        roll_rad = float(np.arctan(slope))
        return Contact(tip_y_mm, roll_rad, coupling, force_n, loads + finger, drag, stiffening)

    def pull_back_mm(self, contact: Contact, breath_mm: float) -> Array:
        """(x, y) from where tissue is to where it rested, on a grid from GRID_CORNER_MM."""
        pressed = np.outer((1 - contact.stiffening, contact.stiffening), contact.skin_loads)
        weights = np.r_[pressed.ravel(), contact.drag_loads, breath_mm] / GRID_MM
        loaded = np.flatnonzero(weights)
        # einsum, since a matrix product would wake BLAS threads that spin between frames.
        on_mesh = np.einsum("c,cn", weights[loaded].astype(np.float32), self._cases[loaded])
        on_mesh = on_mesh.reshape(_ROWS, _COLUMNS, 2)
        return fields.invert(fields.sample(on_mesh, self._mesh_from_grid), 24) * np.float32(GRID_MM)


def _materials(anatomy: Anatomy, x_mm: Array, y_mm: Array) -> tuple[Array, Array]:
    """The stiffness of each element, from nine places in it, and the nodes that cannot move."""
    across, down = (axis.ravel() for axis in np.meshgrid(*[(0.1, 0.5, 0.9)] * 2))
    top_mm = y_mm[:-1, :-1, None] + np.diff(y_mm, axis=0)[:, :-1, None] * across
    tissue = anatomy.tissue_at(x_mm[:-1, :-1, None] + GRID_MM * across, top_mm + GRID_MM * down)
    young_kpa = 1 / np.mean(1 / YOUNG_KPA[tissue].astype(np.float64), axis=-1)
    young_kpa[np.isin(tissue, MOVING_BONE).mean(axis=-1) > 0.3] = YOUNG_KPA[Tissue.RIB]

    spine = np.pad(np.isin(tissue, FIXED_BONE).any(axis=-1), 1)
    fixed = spine[1:, 1:] | spine[1:, :-1] | spine[:-1, 1:] | spine[:-1, :-1]
    fixed[[0, -1]] = fixed[:, -1] = True
    return young_kpa / 1000, fixed
