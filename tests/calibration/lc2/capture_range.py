"""LC2's capture range and time: python tests/calibration/lc2/capture_range.py DATA [STARTS]."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from livecbct.calibration import read_volume
from livecbct.calibration.lc2.similarity import Similarity
from support.ct_ultrasound import lc2_by_loop, on_skin, resect_case, sweep, trial

# Degrees around the body, and mm above the middle of the scan. None was used in tuning.
SITES = [(around, height) for around in (-95, -60, -20, 20, 60) for height in (-50, 0, 50, 90)]


def report(name, trials, limit_mm):
    errors_mm = np.array([error_mm for error_mm, _, _ in trials])
    accepted = np.array([result.acceptable for _, result, _ in trials])
    print(
        f"{name}: {np.sum(errors_mm <= limit_mm)} of {len(trials)} within {limit_mm} mm, "
        f"median {np.median(errors_mm):.2f} mm; {accepted.sum()} accepted, the worst of them "
        f"{errors_mm[accepted].max(initial=0):.2f} mm off; "
        f"slowest {max(seconds for _, _, seconds in trials):.2f} s"
    )


def timed(*arguments):
    start = time.perf_counter()
    return *trial(*arguments), time.perf_counter() - start


def one_evaluation(frame):
    ultrasound, mask = np.float32(frame.ultrasound[::2, ::2]), frame.mask[::2, ::2].copy()
    intensity = ndimage.gaussian_filter(ultrasound, 2) / 50
    gradient = np.hypot(*np.gradient(intensity)) * 10
    start = time.perf_counter()
    slow = lc2_by_loop(ultrasound, mask, intensity, gradient, 3)
    middle = time.perf_counter()
    fast = [Similarity(ultrasound, mask, 3).score(intensity, gradient) for _ in range(100)]
    ratio = 100 * (middle - start) / (time.perf_counter() - middle)
    print(f"One evaluation: {fast[0]:.5f}, by a loop {slow:.5f}; {ratio:.0f} times as fast")


def main(data, starts):
    random = np.random.default_rng(7)
    ct = read_volume(data / "totalseg-ct/example_ct.nii.gz")
    sweeps = [sweep(ct, on_skin(ct, *site), random) for site in SITES]
    one_evaluation(sweeps[0][7])
    chosen = [sweeps[index % len(sweeps)] for index in range(starts)]
    report("CT, sweep, 10 mm and 10 degrees", [timed(ct, s, 10, random) for s in chosen], 1)
    report("CT, one frame, the same", [timed(ct, s[7:8], 10, random) for s in sweeps], 1)
    report("CT, sweep, past the bounds", [timed(ct, s, 25, random) for s in sweeps], 1)
    mr, frames, landmarks = resect_case(data)
    trials = [timed(mr, frames, 5, random, landmarks) for _ in range(starts)]
    report("RESECT, 5 mm and 5 degrees", trials, 2.5)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 60)
