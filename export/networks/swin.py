"""The Swin v1 encoder of the published PADReg, for 256x256 input. Tokens are (N, H, W, C)."""

import torch
from torch import Tensor, nn

WINDOW = 8
SHIFT = WINDOW // 2
WIDTHS = (96, 192, 384, 768)
DEPTHS = (2, 2, 4, 2)
HEADS = (4, 4, 8, 8)
FIRST_SIDE = 64


def _windows(x: Tensor, side: int, width: int) -> Tensor:
    count = side // WINDOW
    tiles = x.reshape(-1, WINDOW, count, WINDOW * width).transpose(1, 2)
    return tiles.reshape(-1, WINDOW**2, width)


def _unwindow(x: Tensor, side: int, width: int) -> Tensor:
    tiles = x.reshape(-1, side // WINDOW, WINDOW, WINDOW * width).transpose(1, 2)
    return tiles.reshape(-1, side, side, width)


def _shift_mask(side: int) -> Tensor:
    """Keeps apart, within a window, the tokens that the cyclic shift wrapped around."""
    wrapped = (torch.arange(side) >= side - SHIFT).float()
    region = _windows(2 * wrapped[:, None] + wrapped, side, 1)
    return -100.0 * (region != region.transpose(1, 2)).unsqueeze(1)


class Block(nn.Module):
    offset_index: Tensor
    mask: Tensor | None

    def __init__(self, width: int, heads: int, side: int, shifted: bool) -> None:
        super().__init__()
        self.width, self.heads, self.side = width, heads, side
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.offset_bias = nn.Parameter(0.02 * torch.randn((2 * WINDOW - 1) ** 2, heads))
        token = torch.arange(WINDOW**2)
        place = token // WINDOW * (2 * WINDOW - 1) + token % WINDOW
        self.register_buffer("offset_index", place[:, None] - place + place[-1])
        self.register_buffer("mask", _shift_mask(side) if shifted else None, persistent=False)

    def _attend(self, windows: Tensor) -> Tensor:
        tokens, head_width = WINDOW**2, self.width // self.heads
        query, key, value = (
            part.reshape(-1, tokens, self.heads, head_width).transpose(1, 2)
            for part in self.qkv(windows).split(self.width, 2)
        )
        scores = (query * head_width**-0.5) @ key.transpose(2, 3)
        scores = scores + self.offset_bias[self.offset_index].permute(2, 0, 1)
        if self.mask is not None:
            scores = scores.reshape(-1, (self.side // WINDOW) ** 2, self.heads, tokens, tokens)
            scores = (scores + self.mask).reshape(-1, self.heads, tokens, tokens)
        mixed = (scores.softmax(3) @ value).transpose(1, 2).reshape(-1, tokens, self.width)
        out: Tensor = self.proj(mixed)
        return out

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        if self.mask is not None:
            y = y.roll((-SHIFT, -SHIFT), (1, 2))
        y = _unwindow(self._attend(_windows(y, self.side, self.width)), self.side, self.width)
        if self.mask is not None:
            y = y.roll((SHIFT, SHIFT), (1, 2))
        x = x + y
        out: Tensor = x + self.fc2(nn.functional.gelu(self.fc1(self.norm2(x))))
        return out


class Merge(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduction = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        corners = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        out: Tensor = self.reduction(self.norm(torch.cat(corners, 3)))
        return out


class Swin(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(2, WIDTHS[0], 4, 4)
        self.patch_norm = nn.LayerNorm(WIDTHS[0])
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(Block(width, heads, FIRST_SIDE >> level, n % 2 == 1) for n in range(depth))
            )
            for level, (width, depth, heads) in enumerate(zip(WIDTHS, DEPTHS, HEADS, strict=True))
        )
        self.merges = nn.ModuleList(Merge(width) for width in WIDTHS[:-1])
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in WIDTHS)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Each stage's features as (N, C, H, W), finest first."""
        x = self.patch_norm(self.patches(images).permute(0, 2, 3, 1))
        features = []
        for level, stage in enumerate(self.stages):
            x = stage(self.merges[level - 1](x) if level else x)
            features.append(self.norms[level](x).permute(0, 3, 1, 2))
        return features
