"""USCorUNet as published: a residual U-net with two cost volumes at 1/8 scale."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

RADIUS = 4
RANGE_PX = 60.0
SLOPE = 0.1


class Unit(nn.Module):
    """A convolution and its GroupNorm, then the activation of their sum with any shortcut."""

    def __init__(self, conv: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.GroupNorm(math.gcd(16, conv.out_channels), conv.out_channels)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = self.norm(self.conv(x))
        return functional.leaky_relu(x if shortcut is None else x + shortcut, SLOPE)


def _unit(inputs: int, width: int, stride: int = 1, kernel: int = 3) -> Unit:
    return Unit(nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.unit1, self.unit2 = _unit(width, width), _unit(width, width)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.unit2(self.unit1(x), x)
        return out


def _residuals(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


class Stage(nn.Sequential):
    def __init__(self, entry: Unit, residuals: int) -> None:
        super().__init__()
        self.entry = entry
        self.res = _residuals(entry.conv.out_channels, residuals)


def _encoder(widths: tuple[int, ...], inputs: int, residuals: int) -> nn.Sequential:
    downs = (_unit(wide, wider, 2) for wide, wider in pairwise(widths))
    stem = Stage(_unit(inputs, widths[0]), 1)
    return nn.Sequential(stem, *(Stage(down, residuals) for down in downs))


class Up(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.grow = Unit(nn.ConvTranspose2d(2 * width, width, 2, 2, bias=False))
        self.join = Stage(_unit(2 * width, width), 2)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.grow(x)
        if x.shape[2:] != skip.shape[2:]:
            x = functional.interpolate(x, skip.shape[2:], mode="bilinear")
        out: Tensor = self.join(torch.cat((x, skip), 1))
        return out


def _edge_strength(image: Tensor) -> Tensor:
    along_x = image - torch.cat((image[..., :1], image[..., :-1]), 3)
    along_y = image - torch.cat((image[..., :1, :], image[..., :-1, :]), 2)
    return (along_x * along_x + along_y * along_y).sqrt()


def _cost_volume(here: Tensor, there: Tensor) -> Tensor:
    channels, height, width = map(int, here.shape[1:])
    here, there = here / math.sqrt(channels), functional.pad(there, [RADIUS] * 4)
    offsets = range(2 * RADIUS + 1)
    # Nine slices along each axis keep the graph small; 81 make thousands of TensorRT layers.
    rows = torch.stack([there[:, :, dy : dy + height] for dy in offsets], 2)
    costs = [(rows[..., dx : dx + width] * here.unsqueeze(2)).sum(1) for dx in offsets]
    return torch.stack(costs, 2).flatten(1, 2)


class PublishedUSCorUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.context = _encoder((32, 64, 128, 256), inputs=5, residuals=2)
        self.matching = _encoder((24, 48, 96, 96), inputs=2, residuals=1)
        self.mix = Stage(_unit(256 + 2 * (2 * RADIUS + 1) ** 2, 256, kernel=1), 2)
        self.deepest = Stage(_unit(256, 512, 2), 2)
        self.bottleneck = _residuals(512, 2)
        self.ups = nn.ModuleDict({str(level): Up(16 << level) for level in (4, 3, 2, 1)})
        self.head_f01 = nn.Conv2d(32, 2, 3, padding=1)
        self.head_f10 = nn.Conv2d(32, 2, 3, padding=1)
        for weights in (*self.head_f01.parameters(), *self.head_f10.parameters()):
            nn.init.zeros_(weights)

    def forward(self, moving: Tensor, target: Tensor) -> Tensor:
        return self.both_ways(moving, target)[0]

    def both_ways(self, moving: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The fields onto the target and onto the moving image: the paper's F10 and F01."""
        edges = _edge_strength(moving), _edge_strength(target)
        x = torch.cat((moving, target, target - moving, *edges), 1)
        skips = []
        for stage in self.context:
            x = stage(x)
            skips.append(x)
        first = self.matching(torch.cat((moving, edges[0]), 1))
        second = self.matching(torch.cat((target, edges[1]), 1))
        costs = _cost_volume(first, second), _cost_volume(second, first)
        skips[-1] = self.mix(torch.cat((x, *costs), 1))
        x = self.bottleneck(self.deepest(skips[-1]))
        for up in self.ups.values():
            x = up(x, skips.pop())
        scale = RANGE_PX * 2 / math.pi
        return scale * self.head_f10(x).float().atan(), scale * self.head_f01(x).float().atan()
