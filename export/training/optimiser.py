"""Muon for the hidden convolutions and AdamW for the rest, under one schedule."""

from typing import Any

import torch
from torch import nn

_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.6
_WEIGHT_DECAY = 0.01
_LARGEST_GRADIENT = 2.0


def rate_factor(step: int, steps: int) -> float:
    """Warm up, hold, then fall in a straight line to zero."""
    warm_up = min(_WARM_UP_STEPS, steps / 10)
    return min((step + 1) / warm_up, 1, (steps - step) / (_DECAYING_SHARE * steps))


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        self._all = list(network.parameters())
        self._kernels = [p for p in self._all if p.ndim == 4 and len(p) >= 16]
        # Muon takes matrices, so it is given flat views of the kernels.
        self._views = [kernel.detach().view(len(kernel), -1) for kernel in self._kernels]
        others = [p for p in self._all if not any(p is kernel for kernel in self._kernels)]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(
                self._views, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, foreach=True),
        ]

    def step(self, learning_rate: float) -> bool:
        """Apply and clear the gradients. If they are not finite, change nothing and say False."""
        finite = bool(
            nn.utils.clip_grad_norm_(self._all, _LARGEST_GRADIENT, foreach=True).isfinite()
        )
        if finite:
            for kernel, view in zip(self._kernels, self._views, strict=True):
                view.grad = None if kernel.grad is None else kernel.grad.reshape(view.shape)
            for part in self._parts:
                part.param_groups[0]["lr"] = learning_rate
                part.step()
        for parameter in self._all:
            parameter.grad = None
        return finite

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, stored in zip(self._parts, state, strict=True):
            part.load_state_dict(stored)
