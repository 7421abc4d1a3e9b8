from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from livecbct.calibration import Volume, read_volume
from livecbct.calibration.geometry.rigid import rigid
from livecbct.calibration.lc2 import Lc2Settings, refine
from livecbct.calibration.lc2.similarity import Similarity
from support.ct_ultrasound import (
    blobs,
    lc2_by_loop,
    misplace,
    on_skin,
    resect_case,
    sweep,
    trial,
)


def smooth_images():
    noise = np.random.default_rng(0).normal(size=(3, 30, 40))
    m, g, other = np.float32(4 * ndimage.gaussian_filter(noise, (0, 1, 1)))
    return 100 + 20 * (m**2 + g + other), m, g, np.hypot(*np.indices((30, 40))) < 40


@pytest.mark.parametrize("radius", [3, 9])
def test_one_evaluation_equals_a_least_squares_fit_of_each_patch(radius):
    ultrasound, m, g, mask = smooth_images()
    m[:12, :12], g[20:] = 1, 2 * m[20:]  # flat and collinear patches
    fast = Similarity(ultrasound, mask, radius).score(m, g)
    assert fast == pytest.approx(lc2_by_loop(ultrasound, mask, m, g, radius), abs=2e-4)


def test_the_derivative_matches_differences():
    ultrasound, m, g, mask = smooth_images()
    similarity = Similarity(ultrasound, mask, 3)
    _, by_m, by_g = similarity.score_and_slopes(m, g)
    dm, dg = np.float32(np.sign(by_m) / 500), np.float32(np.sign(by_g) / 700)
    change = (similarity.score(m + dm, g + dg) - similarity.score(m - dm, g - dg)) / 2
    assert change == pytest.approx(np.sum((by_m * dm + by_g * dg) * mask), rel=0.01)


def scan(volume, count=5):
    return sweep(volume, rigid((0, 0, 0), (0, -60, 0)), np.random.default_rng(0), count)


@pytest.mark.parametrize("count", [1, 5])
def test_a_frame_or_a_sweep_is_brought_back_in_an_oblique_volume(count):
    volume = Volume(blobs().hu, rigid((0.3, 0.2, 0.1), 0) @ blobs().lps_from_index * (1, -1, 1, 1))
    volume = Volume(volume.hu, rigid((0, 0, 0), -volume.centre_lps_mm) @ volume.lps_from_index)
    error_mm, result = trial(volume, scan(volume, count), 8, np.random.default_rng(0))
    assert result.acceptable and error_mm < 1
    assert result.shift_mm == pytest.approx(8, abs=1)
    assert result.rotation_deg == pytest.approx(8, abs=1)
    assert result.similarity_after > result.similarity_before


def test_a_result_at_the_bounds_is_not_acceptable():
    frames, _ = misplace(scan(blobs(), 3), 7, 0, np.random.default_rng(0))
    result = refine(blobs(), frames, Lc2Settings(max_shift_mm=5))
    assert "bounds" in result.reason and result.shift_mm <= 5.001


def test_flat_tissue_is_not_acceptable():
    flat = replace(blobs(), hu=np.full(blobs().hu.shape, 50, np.int16))
    noisy = replace(flat, hu=flat.hu + np.random.default_rng(0).normal(0, 15, flat.hu.shape))
    for volume in (flat, noisy):
        assert "flat" in refine(volume, scan(flat, 3)).reason


def test_anatomy_that_is_the_same_along_one_axis_is_unconstrained():
    tubes = replace(blobs(), hu=blobs().hu[[30] * len(blobs().hu)])
    assert "unconstrained along the head-foot axis" in refine(tubes, scan(tubes, 3)).reason


def test_ultrasound_that_is_blank_or_elsewhere_is_not_acceptable():
    (frame,) = scan(blobs(), 1)
    blank = replace(frame, ultrasound=0 * frame.ultrasound)
    assert "blank" in refine(blobs(), [blank]).reason
    away = replace(frame, lps_from_pixel=rigid((0, 0, 0), (500, 0, 0)) @ frame.lps_from_pixel)
    assert "0% of the ultrasound lies in the volume" in refine(blobs(), [away]).reason


@pytest.mark.parametrize("site", [(-40, 110), (0, 70)])
def test_the_real_ct_from_ten_mm_and_ten_degrees(shared, site):
    ct, random = (
        read_volume(shared / "data/totalseg-ct/example_ct.nii.gz"),
        np.random.default_rng(0),
    )
    error_mm, result = trial(ct, sweep(ct, on_skin(ct, *site), random), 10, random)
    assert error_mm < 1 and result.acceptable


def test_the_real_resect_pair_from_five_mm_and_five_degrees(shared):
    mr, frames, landmarks = resect_case(shared / "data")
    random = np.random.default_rng(0)
    assert max(trial(mr, frames, 5, random, landmarks)[0] for _ in range(2)) < 2.5
