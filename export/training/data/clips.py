"""Reading training and evaluation data: videos, PLUS sequences, volumes, recordings, Mus-V."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ....arrays import Array
from ....drivers.sequence import read_sequence
from ....drivers.video.file import read_video
from ....errors import InputError
from .noise import SIZE, blurred, resized

_VIDEOS = (".mp4", ".mov", ".mpeg", ".mpg", ".avi", ".mkv", ".m4v", ".webm", ".wmv")


@dataclass(frozen=True)
class Clip:
    """uint8 frames, (N, SIZE, SIZE), with each one's pressing force and labels if known.

    Where `is_motion` is false the frames are slices through space: textures, but not pairs.
    """

    name: str
    frames: Array
    forces_n: Array | None = None
    masks: Array | None = None
    is_motion: bool = True


def clip_weights(clips: Sequence[Clip]) -> Array:
    """How often to draw from each clip: by its share of visible detail, so dark ones count less."""
    frames = [clip.frames[len(clip.frames) // 2].astype(np.float32) for clip in clips]
    detail = np.array([(np.abs(frame - blurred(frame, 3)) > 3).mean() + 0.02 for frame in frames])
    return np.asarray(detail / detail.sum())


def _stacked(images: Iterable[Array]) -> Array:
    greys = (cv2.cvtColor(i, cv2.COLOR_BGR2GRAY) if i.ndim == 3 else i for i in images)
    return np.array([resized(grey, SIZE) for grey in greys])


def _trimmed(images: Array) -> Array:
    """Without the black margin that a frame grabber leaves."""
    left, top, width, height = cv2.boundingRect((images.max(0) > 20).astype(np.uint8))
    return images[:, top : top + height, left : left + width] if width else images


def _read_file(path: Path) -> Iterator[Clip]:
    name = path.name.lower()
    if name.endswith(_VIDEOS):
        yield Clip(path.name, _stacked(image for _, image in read_video(path)))
    elif name.endswith((".igs.mha", ".igs.nrrd")):
        sequence = read_sequence(path)
        if sequence.images is not None and sequence.image_ok.any():
            yield Clip(path.name, _stacked(_trimmed(sequence.images[sequence.image_ok])))


def read_clips(path: Path, exclude: Sequence[str] = ()) -> list[Clip]:
    """Every clip in a file or under a folder, less files that match an `exclude` pattern."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    kept = [file for file in files if not any(file.match(pattern) for pattern in exclude)]
    clips = [clip for file in kept for clip in _read_file(file)]
    if not clips:
        raise InputError(f"{path} holds no video, PLUS sequence, recording or Mus-V data")
    return clips
