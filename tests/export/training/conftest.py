import cv2
import numpy as np
import pytest

from livecbct.calibration.geometry.fields import pixel_grid, warp


@pytest.fixture(scope="session")
def pressed():
    """Six frames of one tissue under a growing force, and those forces."""
    grain = np.random.default_rng(0).normal(0, 1, (120, 160)).astype(np.float32)
    tissue = (110 + 160 * cv2.GaussianBlur(grain, (0, 0), 1.2)).clip(0, 255).astype(np.uint8)
    strains = [np.array((0, 0.015 * index), np.float32) for index in range(6)]
    return [warp(tissue, pixel_grid(120, 160) * strain) for strain in strains], np.arange(1.0, 7)


@pytest.fixture
def musv(pressed, tmp_path):
    """Frames 1, 2, 5 and 6 are listed for training, and 3 and 4 for validation."""
    root, clip = tmp_path / "Mus-V", "202301010000_01"
    for folder in ("video/images", "force", "annotations"):
        (root / folder).mkdir(parents=True)
    names = [f"{clip}_{number:03}.png" for number in range(1, 7)]
    for name, frame in zip(names, pressed[0], strict=True):
        cv2.imwrite(str(root / "video/images" / name), frame)
        cv2.imwrite(str(root / "annotations" / name), frame // 128 * 2)
    (root / f"force/{clip}.txt").write_text("".join(f"0 0.1 {-n} 0 0 0\n" for n in pressed[1]))
    for split, pairs in {"train": [(0, 4), (5, 1)], "valid": [(2, 3)]}.items():
        lines = [f"images/{names[first]} images/{names[last]}\n" for first, last in pairs]
        (root / f"video/input_{split}_fg.txt").write_text("".join(lines))
    return root
