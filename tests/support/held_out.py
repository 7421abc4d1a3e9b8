"""Real frames from scanners that no model was trained on.

`python -m support.held_out SHARED FOLDER`, from tests/, writes them for `livecbct evaluate`.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import hilbert

from livecbct.drivers.sequence import write_sequence
from livecbct.drivers.video.file import read_video

# The tissue's part of each screen: left, top, right and bottom, as fractions.
SCREENS = {
    "flowave-ge-screens/DemoBMode.mov": (0.07, 0.11, 0.73, 0.8),
    "flowave-ge-screens/DemoMuscleContraction_NoTAMean.mov": (0.29, 0.1, 0.53, 0.53),
    "itkpocus-screens/clarius-ocular-short.mp4": (0.21, 0.09, 0.77, 0.9),
    "itkpocus-screens/sonosite-anon-eye1-video.mp4": (0.41, 0.06, 0.75, 0.88),
}
RANGE_DB = 55


def arm_compression(shared, take="300"):
    """B-mode frames, 0.1 mm a pixel, from the RF of an arm under real compression."""
    files = sorted((shared / "data/deepuse-arm-compression-rf" / take).glob("*.raw"))
    envelope = np.abs([hilbert(np.fromfile(f, "<f4").reshape(2000, 128), axis=0) for f in files])
    decibels = 20 * np.log10(envelope / np.percentile(envelope, 99.9) + 1e-9)
    grey = (255 * (1 + decibels / RANGE_DB)).clip(0, 255).astype(np.uint8)
    return [
        cv2.resize(cv2.resize(g, (128, 400), interpolation=cv2.INTER_AREA), (256, 400))
        for g in grey
    ]


def write_clips(shared, folder):
    clips = {f"arm-{take}": arm_compression(shared, take) for take in ("299", "300", "302", "304")}
    for name, box in SCREENS.items():
        frames = clips[Path(name).stem] = []
        for _, (_, screen) in zip(range(120), read_video(shared / "data" / name), strict=False):
            left, top, right, bottom = np.int32(np.multiply(box, screen.shape[1::-1] * 2))
            frames.append(cv2.cvtColor(screen[top:bottom, left:right], cv2.COLOR_BGR2GRAY))
    for name, frames in clips.items():
        write_sequence(folder / f"{name}.igs.mha", np.arange(len(frames)) / 30, frames, {}, {})


if __name__ == "__main__":
    write_clips(*map(Path, sys.argv[1:]))
