"""Everything that decides a training run. It is stored with the weights."""

from typing import Literal

from pydantic import Field

from ...runtime.inference.contract import Form, Kind
from ...settings import Settings

Regime = Literal["any", "probe", "external"]


class LossWeights(Settings):
    """The terms on real pairs, beside a weight of one on known fields."""

    distillation: float = Field(ge=0)
    photometric: float = Field(ge=0)
    smoothness: float = Field(ge=0)
    folding: float = Field(ge=0)
    inverse: float = Field(ge=0)


LOSSES = {
    "paper": LossWeights(distillation=1, photometric=0.2, smoothness=0.05, folding=0.05, inverse=0),
    "consistent": LossWeights(
        distillation=0.03, photometric=25, smoothness=0.3, folding=10, inverse=0.3
    ),
}


class Recipe(Settings):
    kind: Kind
    form: Form = "compact"
    steps: int = Field(10_000, ge=1)
    simulated_per_step: int = Field(6, ge=0, le=1024)
    real_per_step: int = Field(1, ge=0, le=1024)
    learning_rate: float = Field(2e-3, gt=0)
    regime: Regime = "any"
    losses: LossWeights = LOSSES["consistent"]
    seed: int = Field(0, ge=0)
