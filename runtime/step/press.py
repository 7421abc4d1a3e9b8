"""PADReg, used only where its force term means something: from a keyframe to a real press."""

import numpy as np

from ...arrays import Array, Mask
from ..registrar import MAX_FORCE_N, Registrar, Registration
from .grids import blurred, resized
from .match import Pair
from .view import Placed

# The force term is steepest at zero, so a difference must stand far above the sensor's noise.
_MIN_NOISE_MULTIPLE = 10
_MIN_DIFFERENCE_N = 1.0
_SMOOTHING_CELLS = 1.2


class PressModel:
    def __init__(self, padreg: Registrar | None, force_noise_n: float) -> None:
        self._padreg = padreg
        self._least_n = max(_MIN_DIFFERENCE_N, _MIN_NOISE_MULTIPLE * force_noise_n)

    def applies(self, key: Placed, now: Placed) -> bool:
        if self._padreg is None or key.force_n is None or now.force_n is None:
            return False
        in_range = 0 <= min(key.force_n, now.force_n) <= max(key.force_n, now.force_n) < MAX_FORCE_N
        return in_range and abs(now.force_n - key.force_n) >= self._least_n

    def register(self, key: Placed, now: Placed, slid_cells: Array) -> Registration:
        """PADReg knows no sliding, so `slid_cells` first brings the keyframe under the probe."""
        assert self._padreg is not None and key.force_n is not None and now.force_n is not None
        pair = Pair.warped(key.view, now.view, slid_cells)
        return self._padreg.register(pair.key, pair.now, (key.force_n, now.force_n))

    def compliance(self, key: Placed, now: Placed, slid_cells: Array, where: Mask) -> Array | None:
        """Softness on the view's cells, relative to its median; NaN outside `where`.

        K is a displacement, which grows with depth even in uniform gel. Its slope does not.
        """
        stiffness_px = self.register(key, now, slid_cells).stiffness_px
        assert stiffness_px is not None
        axial_px = resized(stiffness_px, where.shape)[..., 1]
        slope = blurred(np.gradient(axial_px, axis=0), _SMOOTHING_CELLS)
        median = np.median(slope[where])
        if not median > 0:
            return None
        return np.where(where, np.maximum(slope / median, 0), np.nan).astype(np.float32)
