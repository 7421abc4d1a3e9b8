"""Everything that decides a training run. It is stored with the weights."""

from typing import Any

from pydantic import Field

from ...runtime.inference.contract import Form, Kind
from ...settings import Settings
from ..networks.force_law import Physics
from .data.motion import Regime


class LossWeights(Settings):
    """USCorUNet's terms on real pairs, beside a weight of one on known fields."""

    distillation: float = Field(default=0.02, ge=0)
    photometric: float = Field(default=80, ge=0)
    smoothness: float = Field(default=0.3, ge=0)
    folding: float = Field(default=150, ge=0)
    inverse: float = Field(default=0.7, ge=0)
    # The walk reaches zero at the last row whatever is there, but deep tissue must match too.
    least_confidence: float = Field(default=2, ge=0)


class Recipe(Settings):
    kind: Kind
    form: Form = "compact"
    steps: int = Field(default=10_000, ge=1)
    simulated_per_step: int = Field(default=6, ge=0, le=1024)
    real_per_step: int = Field(default=2, ge=0, le=1024)
    learning_rate: float = Field(default=2e-3, gt=0)
    regime: Regime = "any"
    losses: LossWeights = LossWeights()
    physics: Physics = Physics()
    seed: int = Field(default=0, ge=0)


PAPER: dict[str, Any] = {
    "simulated_per_step": 0,
    "real_per_step": 4,
    "losses": LossWeights(
        distillation=1,
        photometric=0.2,
        smoothness=0.05,
        folding=0.05,
        inverse=0,
        least_confidence=0,
    ),
}
