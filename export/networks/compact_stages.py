"""The two kinds of stage of the compact networks. Each improves a field on a coarse grid."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .compact_grids import blur, constant, correlate, size_of
from .compact_prior import ElasticPrior

CELL_PX = 8
STATE = 32


def convolution(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, gap: int = 1
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, gap * ((size - stride + 1) // 2), gap)
    nn.init.kaiming_normal_(layer.weight)
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def full_precision(like: Tensor) -> torch.autocast:
    """Positions need more digits than mixed precision keeps."""
    return torch.autocast(like.device.type, enabled=False)


class Trunk(nn.Module):
    """Merges a stage's evidence into the state, over a wide neighbourhood."""

    def __init__(self, inputs: int, width: int, gaps: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.merge = convolution(inputs, width, 1)
        self.layers = nn.ModuleList(convolution(width, width, gap=gap) for gap in gaps)
        self.head = convolution(width, outputs, 1)
        with torch.no_grad():
            self.head.weight *= 0.05
            for weight in self.layers.parameters():
                weight *= 0.5

    def forward(self, evidence: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        merged = torch.cat(list(evidence), 1).contiguous(memory_format=torch.channels_last)
        state = self.merge(merged).relu()
        for layer in self.layers:
            state = (state + layer(state)).relu()
        return state, self.head(state).float().contiguous()


def _shape_of(field_px: Tensor) -> Tensor:
    """What the trunk sees of a field: its bumps, and a little of its size."""
    return torch.cat((torch.tanh((field_px - blur(field_px, 2)) / 2), field_px / 32), 1)


class MatchStage(nn.Module):
    """Searches `radius` steps of `step_px` around the present field, by correlation."""

    def __init__(
        self, radius: int, step_px: int, context: int, width: int, gaps: Sequence[int]
    ) -> None:
        super().__init__()
        self.radius = radius
        line_px = step_px * np.arange(-radius, radius + 1)
        self.offsets_px = np.stack(np.meshgrid(line_px, line_px)).reshape(2, -1)
        count = self.offsets_px.shape[1]
        self.trunk = Trunk(count + context + 4, width, gaps, count + 2)
        self.sharpness = nn.Parameter(torch.tensor(1.0))
        self.prior = ElasticPrior(width)

    def forward(
        self, field_px: Tensor, context: Tensor, target: Tensor, warped: Tensor
    ) -> tuple[Tensor, Tensor]:
        match = correlate(target, warped, self.radius)
        with full_precision(field_px):
            shape = _shape_of(field_px.detach())
        state, head = self.trunk((2 * match, context, shape))
        with full_precision(field_px):
            votes = head[:, 2:] + 8 * self.sharpness * blur(match.float().contiguous(), 0.8)
            step_px = constant(self.offsets_px, votes) @ votes.flatten(2).softmax(1)
            weight = (4 * torch.tanh(head[:, :2] / 4)).exp()
            pull = weight * step_px.reshape(field_px.shape)
            return self.prior(field_px, state, pull, weight, None), state


class Band(nn.Module):
    """Learned linear filters on the image at 1 / `shrink` size, with their exact slopes."""

    FILTERS = 4

    def __init__(self, shrink: int) -> None:
        super().__init__()
        self.shrink = shrink
        taps = torch.tensor([[1.0, 3, 3, 1], [-1, -2, 2, 1]]) / 6
        start = 0.02 * torch.randn(self.FILTERS, 2, 4, 4)
        for index, (channel, down, along) in enumerate(
            ((1, 0, 0), (1, 1, 0), (1, 0, 1), (0, 0, 0))
        ):
            start[index, channel] += torch.outer(taps[down], taps[along])
        self.filters = nn.Parameter(start)

    def forward(self, image: Tensor) -> Tensor:
        return functional.conv2d(image, self.filters, stride=2, padding=1)

    def slopes(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """How the responses change per full-size pixel of motion in x and in y."""
        pads = ((2, 0, 1, 1), (0, 2, 1, 1), (1, 1, 2, 0), (1, 1, 0, 2))
        right, left, below, above = (functional.pad(self.filters, pad) for pad in pads)
        filters = torch.cat((right - left, below - above)) / (2 * self.shrink)
        # The reshape tells the ONNX exporter the kernel's size.
        slopes = functional.conv2d(image, filters.reshape(2 * self.FILTERS, 2, 6, 6), None, 2, 2)
        return slopes[:, : self.FILTERS], slopes[:, self.FILTERS :]


def _cell_means(maps: Tensor, cells: tuple[int, int]) -> Tensor:
    (height, width), (rows, columns) = size_of(maps), cells
    if height == rows:
        return maps
    # Two plain means beat pooling by a wide margin when there are few channels.
    factor = width // columns
    across = constant(np.repeat(np.eye(columns), factor, 0) / factor, maps)
    return across.T @ (maps @ across) if rows == columns else functional.avg_pool2d(maps, factor)


class Bands(nn.Module):
    """Sub-pixel evidence: per cell and filter, the normal equations of a small shift."""

    SHRINKS = (1, 2, 4)
    CHANNELS = len(SHRINKS) * Band.FILTERS

    def __init__(self) -> None:
        super().__init__()
        self.bands = [Band(shrink) for shrink in self.SHRINKS]
        self.registered = nn.ModuleList(self.bands)

    def _pyramid(self, image: Tensor) -> list[Tensor]:
        levels = [image]
        for _ in self.SHRINKS[1:]:
            levels.append(functional.avg_pool2d(levels[-1], 2))
        return levels

    def describe(self, target: Tensor) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """The target's slopes in each band, and their (xx, yy, xy) products in each cell."""
        height, width = size_of(target)
        cells = height // CELL_PX, width // CELL_PX
        slopes = [b.slopes(i) for b, i in zip(self.bands, self._pyramid(target), strict=True)]
        products = [
            _cell_means(pair[first] * pair[second], cells)
            for first, second in ((0, 0), (1, 1), (0, 1))
            for pair in slopes
        ]
        return slopes, torch.cat(products, 1).reshape(-1, 3, self.CHANNELS, *cells)

    def compare(self, difference: Tensor, slopes: list[tuple[Tensor, Tensor]]) -> Tensor:
        """The (x pull, y pull, energy) of target minus warped, in each cell."""
        height, width = size_of(difference)
        cells = height // CELL_PX, width // CELL_PX
        errors = [b(i) for b, i in zip(self.bands, self._pyramid(difference), strict=True)]
        products = [
            _cell_means(error * (*pair, error)[part], cells)
            for part in range(3)
            for error, pair in zip(errors, slopes, strict=True)
        ]
        return torch.cat(products, 1).reshape(-1, 3, self.CHANNELS, *cells)


class RefineStage(nn.Module):
    """A Gauss-Newton step in which the network decides how far to trust each band and cell."""

    def __init__(self, gaps: Sequence[int]) -> None:
        super().__init__()
        self.trunk = Trunk(STATE + 2 * Bands.CHANNELS + 8, STATE, gaps, Bands.CHANNELS + 4)
        self.prior = ElasticPrior(STATE)

    def forward(
        self, field_px: Tensor, state: Tensor, structure: Tensor, mismatch: Tensor
    ) -> tuple[Tensor, Tensor]:
        with full_precision(field_px):
            noise = blur(mismatch[:, 2], 0.8) + 2e-3
            texture = structure[:, 0] + structure[:, 1] + 1e-3
            hint = torch.tanh((mismatch[:, :2] / (noise + texture)[:, None]).mean(2) * 4)
            lean = (structure[:, 1:] / texture[:, None]).mean(2)
            evidence = noise.log() / 2 + 1, texture.log() / 2 + 1, hint, lean
            shape = _shape_of(field_px.detach())
        state, head = self.trunk((state, *evidence, shape))
        with full_precision(field_px):
            factors = (5 * torch.tanh(head / 5)).exp()
            weight = (0.2 * factors[:, 4:] / noise)[:, None]
            normal = (weight * structure).sum(2)
            # Decorrelated speckle adds slope but no pull, so the plain step falls short.
            pull = (weight * mismatch[:, :2]).sum(2) * factors[:, :2]
            diagonal = normal[:, :2] + 0.05 * factors[:, 2:4]
            return self.prior(field_px, state, pull, diagonal, normal[:, 2:]), state
