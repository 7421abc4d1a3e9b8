"""PADReg as published: a Swin encoder, force fused into its last stage, and a U-net decoder."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import InputError
from .force_law import ForceFusion, ForceLaw, Physics
from .swin import WIDTHS, Swin

SIZE = (256, 256)


def _unit(inputs: int, width: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
    return nn.Sequential(conv, nn.InstanceNorm2d(width), nn.LeakyReLU(0.01))


class PublishedPADReg(nn.Module):
    def __init__(self, physics: Physics) -> None:
        super().__init__()
        self.physics = physics
        self.encoder = Swin()
        self.fusion = ForceFusion(WIDTHS[-1], physics)
        self.half_skip, self.full_skip = _unit(2, 48), _unit(2, 16)
        widths = (*WIDTHS[::-1], 48, 16)
        self.decoder = nn.ModuleList(
            nn.Sequential(_unit(deeper + width, width), _unit(width, width))
            for deeper, width in itertools.pairwise(widths)
        )
        self.head = nn.Conv2d(16, 2, 3, padding=1)
        for weights in self.head.parameters():
            nn.init.normal_(weights, std=1e-5)
        self.law = ForceLaw(physics)

    def forward(self, moving: Tensor, target: Tensor, forces_n: Tensor) -> tuple[Tensor, Tensor]:
        if tuple(map(int, target.shape[2:])) != SIZE:
            raise InputError("the published PADReg works at 256x256 only")
        images = torch.cat((moving, target), 1)
        pooled = functional.avg_pool2d(images, 3, 2, 1)
        skips = [self.full_skip(images), self.half_skip(pooled), *self.encoder(images)]
        x = self.fusion(skips.pop(), forces_n)
        for block in self.decoder:
            x = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = block(torch.cat((x, skips.pop()), 1))
        # The authors' channels are (y, x).
        along_y, along_x = self.head(x).float().split(1, 1)
        stiffness_px = torch.cat((along_x, along_y), 1)
        return self.law(stiffness_px, forces_n), stiffness_px
