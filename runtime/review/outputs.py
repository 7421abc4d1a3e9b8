"""Updates as numbered files."""

import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...files import replacing
from ...proto import Update
from ..step import Frame

_NUMBERED = "[0-9]" * 6
_PICTURE_SUFFIX = ".slices.png"
_TEXTS = ("reason", "boot_id", "case_id", "volume_id", "calibration_id", "keyframe_id", "backend")
_ARRAYS = (
    "ultrasound",
    "lps_from_ultrasound",
    "stiffness",
    "slice_hu",
    "rigid_slice_hu",
    "field_mm",
    "support",
    "lps_from_pixel",
)


class Folder:
    """Replaces all of an earlier run's files, so that none can pass for part of this one."""

    def __init__(self, path: Path, with_pictures: bool) -> None:
        self._path, self._with_pictures = path, with_pictures
        self._earlier = list(path.glob(f"{_NUMBERED}.npz"))
        if not all(map(_is_ours, self._earlier)):
            raise InputError("the output folder holds numbered .npz files of another program")
        self._earlier += path.glob(_NUMBERED + _PICTURE_SUFFIX)
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> "Folder":
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            self._wait()

    def write_frame(self, frame: Frame, update: Update, time_s: float) -> None:
        """With the ultrasound at its own size, which the stream has no room for."""
        ultrasound, matrix = frame.picture.ultrasound, frame.lps_from_pixel
        whole = replace(update, ultrasound=ultrasound, lps_from_ultrasound=matrix)
        self.write(update.sequence, whole, time_s)

    def write(self, index: int, update: Update, time_s: float) -> None:
        """One file is written while the caller makes the next."""
        self._wait()
        self._writing = self._writer.submit(self._write, index, update, time_s)

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, index: int, update: Update, time_s: float) -> None:
        while self._earlier:
            self._earlier.pop().unlink()
        with replacing(self._path / f"{index:06}.npz") as scratch:
            np.savez(scratch, time_s=time_s, **_named_arrays(update))  # type: ignore[arg-type,unused-ignore]
        if self._with_pictures:
            from .pictures import write_picture

            write_picture(self._path / f"{index:06}{_PICTURE_SUFFIX}", update)


def _named_arrays(update: Update) -> dict[str, Array]:
    """Every name is always there. What does not exist is an empty array, and no force is NaN."""
    arrays = {name: getattr(update, name) for name in _ARRAYS}
    return {
        "state": np.array(update.state.name),
        "sequence": np.array(update.sequence),
        "age_s": np.array(update.age_s),
        "force_n": np.array(np.nan if update.force_n is None else update.force_n),
        "models": np.array(update.models, str),
        "warnings": np.array(update.warnings, str),
        **{name: np.array(getattr(update, name)) for name in _TEXTS},
        **{name: np.empty(0) if array is None else array for name, array in arrays.items()},
    }


def _is_ours(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"rigid_slice_hu.npy", "boot_id.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False
