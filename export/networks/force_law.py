"""PADReg's physics: how force enters the features, and how K and force give a field."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from ...settings import Settings

_FREQUENCIES = 48
# Keeps two zero forces from giving 0 / 0. Far below any sensor's noise.
_LEAST_TOTAL_N = 1e-6


class Physics(Settings):
    """The paper's method by default; the other values are its ablations."""

    fusion: Literal["multiply", "add", "attention", "none"] = "multiply"
    force_term: Literal["normalised_root", "normalised", "root", "difference"] = "normalised_root"
    law: Literal["proportional", "linear", "quadratic", "direct"] = "proportional"


class ForceFusion(nn.Module):
    """Embeds (moving, target) forces and merges them into (N, C, H, W) features."""

    def __init__(self, channels: int, physics: Physics) -> None:
        super().__init__()
        self.fusion = physics.fusion
        if self.fusion != "none":
            self.lin1 = nn.Linear(4 * _FREQUENCIES, channels)
            self.lin2 = nn.Linear(channels, channels)

    def forward(self, features: Tensor, forces_n: Tensor) -> Tensor:
        if self.fusion == "none":
            return features
        steps = torch.arange(_FREQUENCIES, device=forces_n.device)
        phases = forces_n[..., None] * torch.exp(steps * (-math.log(1e4) / (_FREQUENCIES - 1)))
        waves = torch.cat((phases.sin(), phases.cos()), -1).flatten(1)
        embedding: Tensor = self.lin2(nn.functional.selu(self.lin1(waves)))[..., None, None]
        if self.fusion == "multiply":
            return features * embedding
        if self.fusion == "add":
            return features + embedding
        # The force is the query; every position is a key and a value.
        scores = (features * embedding).sum(1, keepdim=True) / math.sqrt(features.shape[1])
        weights = scores.flatten(2).softmax(-1).reshape(scores.shape)
        return features + (features * weights).sum((2, 3), keepdim=True)


class ForceLaw(nn.Module):
    """Turns K, (N, 2, H, W) in pixels per unit of the force term, into a field."""

    def __init__(self, physics: Physics) -> None:
        super().__init__()
        self.physics = physics
        terms = {"linear": 2, "quadratic": 3}.get(physics.law)
        if terms:
            # Per component, the factors of 1, K and K squared; they start as the proportional law.
            self.factors = nn.Parameter(torch.eye(terms)[1].view(-1, 1, 1, 1).repeat(1, 2, 1, 1))

    def term(self, forces_n: Tensor) -> Tensor:
        """The force term, (N, 1, 1, 1). A pull counts as no force."""
        if self.physics.law == "direct":
            # Spelt so that an exported graph keeps its force input, as the contract demands.
            return 1 + 0 * forces_n[:, :1, None, None]
        moving_n, target_n = forces_n.clamp_min(0)[..., None, None].chunk(2, dim=1)
        change: Tensor = target_n - moving_n
        if self.physics.force_term.startswith("normalised"):
            change = change / (target_n + moving_n).clamp_min(_LEAST_TOTAL_N)
        if self.physics.force_term.endswith("root"):
            change = change.sign() * change.abs().sqrt()
        return change

    def forward(self, stiffness_px: Tensor, forces_n: Tensor) -> Tensor:
        response_px = stiffness_px
        if self.physics.law in ("linear", "quadratic"):
            response_px = self.factors[0] + self.factors[1] * stiffness_px
        if self.physics.law == "quadratic":
            response_px = response_px + self.factors[2] * stiffness_px * stiffness_px
        return response_px * self.term(forces_n)
