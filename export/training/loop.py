"""The training loop. A step's data depends on the seed and its number alone, so runs resume."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...errors import LiveCbctError
from ..networks.checkpoints import Checkpoint, save_checkpoint
from .data.noise import Rng
from .objectives import Terms
from .optimiser import Optimiser, rate_factor
from .recipe import Recipe

Objective = Callable[[Any, Rng, torch.device], Terms]

_SAVE_EVERY_S = 60
_MOST_BAD_STEPS = 20


def run(
    recipe: Recipe,
    checkpoint: Checkpoint,
    objective: Objective,
    out: Path,
    device: torch.device,
    mixed_precision: bool,
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each finished step's number and loss terms, saving to `out` once a minute."""
    network = checkpoint.network.to(device).train()
    optimiser = Optimiser(network)
    first = 0
    if checkpoint.training:
        first = checkpoint.training["step"]
        optimiser.restore(checkpoint.training["optimiser"])
    saved_s, bad_steps = time.monotonic(), 0
    for step in range(first, recipe.steps):
        # bfloat16 has float32's range, so gradients need no scaling.
        with torch.autocast(device.type, torch.bfloat16, mixed_precision):
            terms = objective(network, np.random.default_rng((recipe.seed, step, 1)), device)
        torch.autograd.backward(torch.stack(list(terms.values())).sum())
        applied = optimiser.step(recipe.learning_rate * rate_factor(step, recipe.steps))
        bad_steps = 0 if applied else bad_steps + 1
        if bad_steps == _MOST_BAD_STEPS:
            raise LiveCbctError(f"training diverged at step {step}; lower --learning-rate")
        if step + 1 == recipe.steps or time.monotonic() - saved_s > _SAVE_EVERY_S:
            progress = {"step": step + 1, "optimiser": optimiser.state()}
            provenance = checkpoint.provenance | {"steps_done": step + 1}
            save_checkpoint(out, replace(checkpoint, provenance=provenance, training=progress))
            saved_s = time.monotonic()
        yield step + 1, {name: term.item() for name, term in terms.items()}
