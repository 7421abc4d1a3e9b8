"""Plane-strain finite elements on a mesh that hangs from the skin."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ...arrays import Array, Mask

# Under the 0.49 of tissue, since a real press also pushes tissue out of the plane.
_POISSON = 0.4
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


class Mesh:
    """Four-node elements. Nodes are [column, row, (x, y)]; elements are [column, row]."""

    def __init__(self, nodes_mm: Array, fixed: Mask) -> None:
        columns, rows = fixed.shape
        self._free = ~np.repeat(fixed.ravel(), 2)
        first = np.arange(columns - 1)[:, None] * rows + np.arange(rows - 1)
        nodes = first[..., None] + _CORNERS @ (rows, 1)
        self._freedoms = (2 * nodes[..., None] + (0, 1)).reshape(columns - 1, rows - 1, 8)

        # The elements of a column are alike.
        corners_mm = nodes_mm.reshape(-1, 2)[nodes[:, 0]]
        lame = 2 * _POISSON / (1 - 2 * _POISSON)
        hooke = np.array([[lame + 2, lame, 0], [lame, lame + 2, 0], [0, 0, 1]]) / (2 + 2 * _POISSON)
        self._unit_stiffness = np.zeros((columns - 1, 8, 8))
        for gauss_point in (2 * _CORNERS - 1) / np.sqrt(3):
            strain, area = _strain_matrix(corners_mm, gauss_point)
            self._unit_stiffness += strain.swapaxes(1, 2) @ hooke @ strain * area[:, None, None]
        self._centre_strain = _strain_matrix(corners_mm, np.zeros(2))[0]

    def solver(self, young_mpa: Array) -> Callable[[Array], Array]:
        """From loads in N/mm to displacements in mm, both [case, column, row, (x, y)]."""
        size = self._free.size
        row, column = np.broadcast_arrays(self._freedoms[..., None], self._freedoms[..., None, :])
        values = young_mpa[..., None, None] * self._unit_stiffness[:, None]
        kept = self._free[row] & self._free[column]
        matrix = sparse.csc_matrix((values[kept], (row[kept], column[kept])), (size, size))
        matrix = matrix + sparse.diags(1.0 - self._free)
        # Not a banded Cholesky: its BLAS threads take a minute on a busy machine.
        factor = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0)

        def solve(loads: Array) -> Array:
            cases = loads.reshape(-1, size) * self._free
            return np.reshape([factor.solve(case) for case in cases], loads.shape)

        return solve

    def strain(self, displacement_mm: Array) -> Array:
        """The size of the strain in each element."""
        moved_mm = displacement_mm.ravel()[self._freedoms]
        xx, yy, shear = np.einsum("csf,crf->scr", self._centre_strain, moved_mm)
        return np.asarray(np.sqrt(xx**2 + yy**2 + shear**2 / 2))


def _strain_matrix(corners_mm: Array, at: Array) -> tuple[Array, Array]:
    """(xx, yy, shear) from an element's eight freedoms, and its area for one Gauss point."""
    signs = 2 * _CORNERS - 1
    local_slopes = (signs * (1 + signs * at)[:, ::-1] / 4).T
    jacobian = local_slopes @ corners_mm
    slopes = np.linalg.inv(jacobian) @ local_slopes
    matrix = np.zeros((len(corners_mm), 3, 8))
    matrix[:, 0, 0::2] = matrix[:, 2, 1::2] = slopes[:, 0]
    matrix[:, 1, 1::2] = matrix[:, 2, 0::2] = slopes[:, 1]
    return matrix, np.linalg.det(jacobian)
