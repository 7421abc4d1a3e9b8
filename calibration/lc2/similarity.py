"""LC2 and its derivative, from box filters.

Each patch fits `ultrasound = a * intensity + b * gradient + c` over its masked pixels and scores
`1 - var(residual) / var(ultrasound)`. LC2 is the mean score, weighted by each patch's spread.
"""

import cv2
import numpy as np

from ...arrays import Array, Mask

# Added to the variance of features of unit spread: above float32's error, and below any signal.
_RIDGE = 1e-5


class Similarity:
    """Holds all that depends on the ultrasound alone."""

    def __init__(self, ultrasound: Array, mask: Mask, radius: int) -> None:
        self._window = (2 * radius + 1, 2 * radius + 1)
        self._mask = mask.astype(np.float32)
        level = cv2.mean(ultrasound, mask.view(np.uint8))[0]
        self._ultrasound = (ultrasound - level).astype(np.float32) * self._mask
        count = self._sum(self._mask)
        self._per_pixel = 1 / np.maximum(count, 1)
        self._mean = self._average(self._ultrasound)
        variance = np.maximum(self._average(self._ultrasound**2) - self._mean**2, 0)
        # Three parameters fit a handful of pixels whatever they show.
        usable = mask & (count >= 0.5 * np.prod(self._window)) & (variance > 1e-3)
        spread = np.sqrt(variance) * usable
        self.is_blank = not usable.any()
        self._weight = spread / np.maximum(variance, 1e-3) / max(spread.sum(), 1e-9)

    def score(self, intensity: Array, gradient: Array) -> float:
        return self._fit(intensity * self._mask, gradient * self._mask)[0]

    def score_and_slopes(self, intensity: Array, gradient: Array) -> tuple[float, Array, Array]:
        """The score, and its derivative by each pixel of the two features."""
        intensity, gradient = intensity * self._mask, gradient * self._mask
        score, a, b, c = self._fit(intensity, gradient)
        # Each fit is at its optimum, so its coefficients can be held while a pixel changes.
        weight = 2 * self._weight * self._per_pixel
        wa, wb = weight * a, weight * b
        mixed = self._sum(wa * b)

        def slope(w: Array, by_intensity: Array, by_gradient: Array) -> Array:
            residual = self._sum(w) * self._ultrasound - self._sum(w * c) * self._mask
            return np.asarray(residual - by_intensity * intensity - by_gradient * gradient)

        return score, slope(wa, self._sum(wa * a), mixed), slope(wb, mixed, self._sum(wb * b))

    def _fit(self, m: Array, g: Array) -> tuple[float, Array, Array, Array]:
        mean_m, mean_g = self._average(m), self._average(g)
        mm = np.maximum(self._average(m * m) - mean_m * mean_m, 0) + np.float32(_RIDGE)
        gg = np.maximum(self._average(g * g) - mean_g * mean_g, 0) + np.float32(_RIDGE)
        mg = self._average(m * g) - mean_m * mean_g
        um = self._average(self._ultrasound * m) - self._mean * mean_m
        ug = self._average(self._ultrasound * g) - self._mean * mean_g
        # The gradient is fitted less the part of it that the intensity explains.
        along = mg / mm
        b = (ug - along * um) / np.maximum(gg - along * mg, np.float32(_RIDGE))
        a = um / mm - along * b
        score = float((self._weight * (a * um + b * ug)).sum(dtype=np.float64))
        return score, a, b, self._mean - a * mean_m - b * mean_g

    def _sum(self, image: Array) -> Array:
        return cv2.boxFilter(
            image, -1, self._window, normalize=False, borderType=cv2.BORDER_CONSTANT
        )

    def _average(self, image: Array) -> Array:
        return np.asarray(self._sum(image) * self._per_pixel)
