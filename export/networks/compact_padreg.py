"""The compact PADReg: the paper's physics on the compact USCorUNet's backbone."""

import numpy as np
import torch
from torch import Tensor, nn

from .compact_grids import constant, size_of
from .compact_uscorunet import COARSE_CHANNELS, COARSE_PX, CompactUSCorUNet, at_full_size
from .force_law import ForceFusion, ForceLaw, Physics

# Keeps K bounded as the force term vanishes; the field then goes to zero with the term.
_LEAST_TERM_SQUARED = 1e-5


class CompactPADReg(nn.Module):
    """Force gives the first guess, a uniform compression, and scales the coarse features."""

    def __init__(self, physics: Physics) -> None:
        super().__init__()
        self.physics = physics
        self.backbone = CompactUSCorUNet()
        self.fusion = ForceFusion(COARSE_CHANNELS, physics)
        self.law = ForceLaw(physics)
        self.typical_strain = nn.Parameter(torch.tensor(0.12))
        if physics.fusion != "none":
            # Fusion starts as no change, so a trained backbone can be carried over.
            nn.init.zeros_(self.fusion.lin2.weight)
            nn.init.constant_(self.fusion.lin2.bias, physics.fusion == "multiply")

    def stiffness_stages(self, moving: Tensor, target: Tensor, forces_n: Tensor) -> list[Tensor]:
        """Every stage's K. The backbone matches in pixels, which are K times the force term."""
        term = self.law.term(forces_n)
        start_px = None
        if self.physics.law != "direct":
            rows, columns = (side // COARSE_PX for side in size_of(target))
            depth_px = np.zeros((2, rows, columns))
            depth_px[1] = COARSE_PX * (np.arange(rows)[:, None] + 0.5)
            start_px = self.typical_strain * term.clamp(-1, 1) * constant(depth_px, target)
        fields_px = self.backbone.stages(
            moving, target, start_px, lambda context: self.fusion(context, forces_n)
        )
        return [field_px * (term / (term * term + _LEAST_TERM_SQUARED)) for field_px in fields_px]

    def stages(self, moving: Tensor, target: Tensor, forces_n: Tensor) -> list[Tensor]:
        return [self.law(k, forces_n) for k in self.stiffness_stages(moving, target, forces_n)]

    def forward(self, moving: Tensor, target: Tensor, forces_n: Tensor) -> tuple[Tensor, Tensor]:
        stiffness_px = at_full_size(
            lambda first, second: self.stiffness_stages(first, second, forces_n)[-1], moving, target
        )
        return self.law(stiffness_px, forces_n), stiffness_px
