import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livecbct.calibration.geometry.fields import jacobian_determinant, resize_field, warp
from livecbct.export.training.data import artefacts
from livecbct.export.training.data.confidence import confidence_map
from livecbct.export.training.data.motion import CELLS, draw_motion
from livecbct.export.training.data.simulator import Simulator

seeds = st.integers(0, 10**6).map(np.random.default_rng)


@given(seeds, st.sampled_from(["any", "probe", "external"]))
def test_motion_never_folds(rng, regime):
    field, _ = draw_motion(rng, regime)
    assert jacobian_determinant(resize_field(field * CELLS, 256, 256)).min() > 0


@given(seeds)
def test_a_harder_press_lifts_deep_tissue_and_other_motion_leaves_force_alone(rng):
    field, (moving_n, target_n) = draw_motion(rng, "probe")
    assert np.sign((field[-8:] - field[:8])[..., 1].mean()) == np.sign(target_n - moving_n)
    assert len(set(draw_motion(rng, "external")[1])) == 1


def test_the_stated_field_explains_the_pair_and_its_opposite_does_not():
    def mismatch(pair, sign):
        field_px = sign * cv2.resize(pair.field_px, (256, 256))
        difference = warp(pair.moving, field_px).astype(np.float32) - pair.target
        return (difference - cv2.blur(difference, (31, 31)))[64:-64, 64:-64].std()

    pairs = [Simulator([]).draw(np.random.default_rng(seed)) for seed in range(30)]
    moved = [pair for pair in pairs if np.abs(pair.field_px).mean() > 1]
    assert len(moved) > 10
    assert (
        np.mean([mismatch(pair, 1) < min(mismatch(pair, 0), mismatch(pair, -1)) for pair in moved])
        > 0.9
    )


def test_confidence_falls_with_depth_and_behind_a_reflector():
    frame = np.full((256, 256), 80, np.uint8)
    frame[48:64, :128] = 255
    frame[64:, :128] = 10
    confidence = confidence_map(frame, 32)
    assert confidence[0] == pytest.approx(1, abs=1e-3)
    assert (np.diff(confidence[:, 28]) < 0).all()
    assert confidence[14, 4] < 0.5 * confidence[14, 28]


def test_confidence_in_a_fan_runs_along_its_scan_lines():
    y, x = np.indices((256, 256))
    radius, angle = np.hypot(x - 127.5, y + 40), np.arctan2(x - 127.5, y + 40)
    frame = np.uint8(90) * ((radius > 50) & (radius < 290) & (np.abs(angle) < 0.44))
    confidence = cv2.resize(confidence_map(frame, 64), (256, 256))
    on_arc = confidence[(np.abs(radius - 170) < 1) & (np.abs(angle) < 0.3)]
    assert 0.1 < on_arc.mean() < 0.9
    assert np.ptp(on_arc) < 0.1
    assert confidence[10, 5] == 0


def test_decorrelation_keeps_the_stated_share_of_speckle():
    rng = np.random.default_rng(0)
    speckle = rng.normal(100, 10, (256, 256)).astype(np.float32)
    changed = artefacts.decorrelate(rng, speckle, np.full((256, 256), 0.5, np.float32))
    assert np.corrcoef(speckle.ravel(), changed.ravel())[0, 1] == pytest.approx(0.5, abs=0.1)
