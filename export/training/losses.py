"""Loss terms. Fields are (N, 2, h, w) in pixels of the full image, on any grid."""

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.compact_grids import blur, resample, size_of, warp

# The photometric term's knee, in standard deviations of the image.
_CHARBONNIER_KNEE = 0.6


def on_grid(maps: Tensor, like: Tensor) -> Tensor:
    if size_of(maps)[0] > size_of(like)[0]:
        return functional.adaptive_avg_pool2d(maps, size_of(like))
    return resample(maps, *size_of(like))


def _length(vectors: Tensor) -> Tensor:
    return ((vectors * vectors).sum(1, keepdim=True) + 1e-4).sqrt()


def supervision(field_px: Tensor, truth_px: Tensor, weight: Tensor) -> Tensor:
    """End-point error, with large errors tempered so that sub-pixel ones still count."""
    error_px = _length(field_px - on_grid(truth_px, field_px))
    return (on_grid(weight, field_px) * (0.3 * error_px + torch.log1p(2 * error_px) / 2)).mean()


def distillation(field_px: Tensor, teacher_px: Tensor) -> Tensor:
    return (field_px - on_grid(teacher_px, field_px)).abs().mean()


def charbonnier(warped: Tensor, target: Tensor, confidence: Tensor) -> Tensor:
    """Confidence-weighted mismatch, in units of the target's spread, so dark clips count alike."""
    error = (warped - target) / (target.std((2, 3), keepdim=True) + 0.01)
    weight = on_grid(confidence, target)
    weight = weight / (weight.mean((2, 3), keepdim=True) + 1e-3)
    return (weight * (error * error + _CHARBONNIER_KNEE**2).sqrt()).mean()


def _slopes(field_px: Tensor, image_height: int) -> tuple[Tensor, Tensor]:
    """Forward differences along x and y, per image pixel, on the cells that have both."""
    cell_px = image_height / size_of(field_px)[0]
    return field_px.diff(dim=3)[:, :, :-1] / cell_px, field_px.diff(dim=2)[..., :-1] / cell_px


def edge_aware_smoothness(field_px: Tensor, image: Tensor) -> Tensor:
    height = size_of(image)[0]
    small = blur(image, 2, size_of(field_px))
    pairs = zip(_slopes(field_px, height), _slopes(small, size_of(small)[0]), strict=True)
    return torch.stack(
        [(slope.abs() * (-10 * edge.abs()).exp()).mean() for slope, edge in pairs]
    ).sum()


def squared_smoothness(field_px: Tensor, image_height: int) -> Tensor:
    return torch.stack(_slopes(field_px, image_height)).square().mean()


def folding(field_px: Tensor, image_height: int) -> Tensor:
    """Acts before a fold forms: from where a cell keeps under a third of its area."""
    along_x, along_y = _slopes(field_px, image_height)
    area = (1 + along_x[:, 0]) * (1 + along_y[:, 1]) - along_y[:, 0] * along_x[:, 1]
    return (0.33 - area).relu().mean()


def inverse_consistency(field_px: Tensor, reverse_px: Tensor, size: tuple[int, int]) -> Tensor:
    return _length(field_px + warp(reverse_px, field_px, size, "border")).mean()
