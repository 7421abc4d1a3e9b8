"""A learned elastic prior: the smooth field that best agrees with uneven local evidence."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from ...arrays import Array
from .compact_grids import constant, separable, size_of


@cache
def _beam_modes(count: int) -> tuple[Array, Array, Array]:
    """Modes of a free beam, with the stretching and bending energy of each.

    Unlike cosines they hold a uniform strain exactly, so a press is not flattened at the border.
    """
    first, second = np.diff(np.eye(count), 1, axis=0), np.diff(np.eye(count), 2, axis=0)
    # The small stretching term only tells the constant mode from the linear one.
    modes = np.linalg.eigh(second.T @ second + 1e-6 * first.T @ first)[1]
    return modes, ((first @ modes) ** 2).sum(0), ((second @ modes) ** 2).sum(0)


@cache
def _energies(height: int, width: int) -> Array:
    (_, stretch_y, bend_y), (_, stretch_x, bend_x) = _beam_modes(height), _beam_modes(width)
    stretch_y, bend_y = stretch_y[:, None], bend_y[:, None]
    terms = bend_x, bend_y, stretch_x * stretch_y, stretch_x / 50, stretch_y / 50
    return np.stack(np.broadcast_arrays(*terms, (bend_x + bend_y) ** 1.5)).reshape(6, -1)


class ElasticPrior(nn.Module):
    """Minimises `s'Ws / 2 - r's + elastic energy(field + s)` over the step `s`.

    The network sets the energy's constants for each image. A few Douglas-Rachford iterations
    alternate a 2x2 solve in each cell with a filter on the beam modes; they cannot diverge.
    """

    def __init__(self, channels: int, iterations: int) -> None:
        super().__init__()
        self.iterations = iterations
        self.log_moduli = nn.Linear(channels, 12)
        nn.init.zeros_(self.log_moduli.weight)
        nn.init.zeros_(self.log_moduli.bias)

    def forward(
        self, field_px: Tensor, state: Tensor, pull: Tensor, diagonal: Tensor, cross: Tensor | None
    ) -> Tensor:
        """`pull` is r; `diagonal` and `cross` are W's (xx, yy) and xy."""
        height, width = size_of(field_px)
        modes_y, modes_x = _beam_modes(height)[0], _beam_modes(width)[0]
        moduli = (6 * torch.tanh(self.log_moduli(state.float().mean((2, 3))) / 3)).exp()
        energy = moduli.reshape(-1, 2, 6) @ constant(_energies(height, width), field_px)
        kept = 1 / (1 + energy.reshape(-1, 2, height, width))

        diagonal = diagonal + 1
        if cross is None:
            own, other = 1 / diagonal, None
        else:
            # Rounding must not take the determinant under its true bound of one.
            determinant = (diagonal[:, :1] * diagonal[:, 1:] - cross * cross).clamp_min(1)
            own, other = _swapped(diagonal) / determinant, cross / determinant

        smooth_px = anchor_px = field_px
        offset = pull - field_px
        for _ in range(self.iterations):
            load = offset + 2 * smooth_px - anchor_px
            step_px = own * load if other is None else own * load - other * _swapped(load)
            anchor_px = anchor_px + field_px + step_px - smooth_px
            spectrum = separable(anchor_px, modes_y.T, modes_x.T)
            smooth_px = separable(kept * spectrum, modes_y, modes_x)
        return smooth_px


def _swapped(pairs: Tensor) -> Tensor:
    return torch.cat((pairs[:, 1:], pairs[:, :1]), 1)
