"""The compact USCorUNet: correlation from coarse to fine, then learned sub-pixel steps."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from .compact_band import FILTERS, Band
from .compact_grids import blur, resample, size_of, warp
from .compact_stages import (
    CELL_PX,
    STATE,
    MatchStage,
    RefineStage,
    convolution,
    full_precision,
)

COARSE_PX = 16
COARSE_CHANNELS = 48


def _normalised(grey: Tensor) -> Tensor:
    """Two channels that a gain change leaves alone: the standardised image and its contrast."""
    size = size_of(grey)
    centred = grey - grey.mean((2, 3), keepdim=True)
    spread = ((centred * centred).mean((2, 3), keepdim=True) + 1e-5).sqrt()
    cells = size[0] // CELL_PX, size[1] // CELL_PX
    detail = centred - blur(blur(centred, 4, cells), 0.6, size)
    scale = (blur(detail * detail, 5, cells) + 6e-5).rsqrt()
    return torch.cat((centred / spread, detail * blur(scale, 0.6, size)), 1)


def _halved(image: Tensor) -> Tensor:
    return functional.avg_pool2d(image, 2)


def _blend(target: Tensor, warped: Tensor) -> tuple[Tensor, Tensor]:
    return (target + warped) * 0.5, target - warped


def _unit(features: Tensor) -> Tensor:
    # onnxruntime sums over channels five times faster as a product than as a reduction.
    squares = features.new_ones(1, int(features.shape[1])) @ (features * features).flatten(2)
    return features * (squares + 1e-3).rsqrt().reshape(-1, 1, *size_of(features))


class CompactUSCorUNet(nn.Module):
    """Takes (N, 1, H, W) images in 0..1, of any size from 64; finds motion of up to about 64 px."""

    def __init__(self) -> None:
        super().__init__()
        self.quarter = convolution(2, 16, 4, 2)
        self.eighth = nn.Sequential(
            convolution(16, 32, 4, 2), nn.ReLU(), convolution(32, 32), nn.ReLU()
        )
        self.sixteenth = nn.Sequential(
            convolution(32, COARSE_CHANNELS, 4, 2),
            nn.ReLU(),
            convolution(COARSE_CHANNELS, COARSE_CHANNELS),
        )
        self.middle_keys = convolution(32, 32, 1)
        self.fine_keys = convolution(16, 16)
        self.coarse = MatchStage(4, COARSE_PX, COARSE_CHANNELS, 64, (1, 2, 4, 1))
        self.carry = convolution(64, 16, 1)
        self.middle = MatchStage(3, CELL_PX, 32 + 16, STATE, (1, 2, 4, 8))
        self.fine = MatchStage(2, CELL_PX // 2, STATE, STATE, (1, 3, 1))
        self.half_band, self.full_band = Band(shrink=2, size=8), Band(shrink=1, size=6)
        self.half_step = RefineStage(FILTERS, (1, 3))
        self.full_step = RefineStage(2 * FILTERS, (1, 3))

    def _quarter(self, image: Tensor) -> Tensor:
        return functional.relu(self.quarter(image.contiguous(memory_format=torch.channels_last)))

    def stages(
        self,
        moving: Tensor,
        target: Tensor,
        start_px: Tensor | None = None,
        fuse: Callable[[Tensor], Tensor] = lambda context: context,
    ) -> list[Tensor]:
        """Every stage's field on its own grid. Sizes are multiples of `COARSE_PX`.

        `start_px` is a first guess on the coarse grid, and `fuse` changes the coarse context.
        """
        size = size_of(target)
        cells = size[0] // CELL_PX, size[1] // CELL_PX

        def pulled(maps: Tensor, field_px: Tensor) -> Tensor:
            with full_precision(maps):
                return warp(maps.float(), field_px.detach(), size)

        with full_precision(target):
            moving, target = _normalised(moving), _normalised(target)
            moving_half, target_half = _halved(moving), _halved(target)
            if start_px is None:
                seen = moving_half
                field_px = target.new_zeros(target.shape[0], 2, cells[0] // 2, cells[1] // 2)
            else:
                seen, field_px = pulled(moving_half, start_px), start_px
        quarter = self._quarter(target_half)
        moving_eighth, eighth = self.eighth(self._quarter(seen)), self.eighth(quarter)
        sixteenth = self.sixteenth(eighth)
        keys = _unit(sixteenth), _unit(self.sixteenth(moving_eighth))
        coarse_px, state = self.coarse(field_px, fuse(sixteenth), *keys)

        with full_precision(target):
            found_px = resample(coarse_px - field_px, *cells)
            field_px = resample(coarse_px, *cells)
        carried = functional.interpolate(self.carry(state), scale_factor=2)
        keys = (
            _unit(self.middle_keys(eighth)),
            pulled(_unit(self.middle_keys(moving_eighth)), found_px),
        )
        field_px, state = self.middle(field_px, torch.cat((eighth, carried), 1), *keys)
        fields_px = [coarse_px, field_px]

        # From here the image itself is warped, so that strain no longer distorts its features.
        sparse = functional.conv2d(quarter, self.fine_keys.weight, self.fine_keys.bias, 2, 1)
        dense = self.fine_keys(self._quarter(pulled(moving_half, field_px)))
        field_px, state = self.fine(field_px, state, _unit(sparse), _unit(dense))
        fields_px.append(field_px)

        with full_precision(target):
            evidence = self.half_band(*_blend(target_half, pulled(moving_half, field_px)))
        field_px, state = self.half_step(field_px, state, *evidence)
        fields_px.append(field_px)

        with full_precision(target):
            blend = _blend(target, pulled(moving, field_px))
            bands = zip(self.half_band(*map(_halved, blend)), self.full_band(*blend), strict=True)
            joined = [torch.cat(parts, 2) for parts in bands]
        return [*fields_px, self.full_step(field_px, state, *joined)[0]]

    def forward(self, moving: Tensor, target: Tensor) -> Tensor:
        return at_full_size(lambda *pair: self.stages(*pair)[-1], moving, target)


def at_full_size(
    estimate: Callable[[Tensor, Tensor], Tensor], moving: Tensor, target: Tensor
) -> Tensor:
    """Run a coarse-grid estimator on images of any size, and give a vector for every pixel."""
    height, width = size_of(target)
    extra = 0, -width % COARSE_PX, 0, -height % COARSE_PX
    if any(extra):
        moving, target = (functional.pad(image, extra, "replicate") for image in (moving, target))
    coarse_px = estimate(moving, target)
    with full_precision(target):
        return resample(coarse_px, *size_of(target))[..., :height, :width]
