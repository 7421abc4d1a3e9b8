"""A recording in other programs' formats. Nothing here is computed again."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...calibration.volumes.writing import write_image
from ...drivers.clocks import NS_PER_S
from ...drivers.recording import recording_pb2 as stored
from ...drivers.recording.reader import Recording, ultrasound_of
from ...drivers.recording.schema import Event
from ...drivers.sequence import write_sequence
from ...errors import InputError
from ...files import replacing
from ...proto import State, Update, decode_update
from .inputs import FORCE_FIELD, PLACING_TRANSFORM
from .outputs import Folder

Kind = TypeVar("Kind", bound=Event)


@dataclass(frozen=True)
class Excerpt:
    """Times count from the start of the recording."""

    recording: Recording
    start_s: float = 0.0
    end_s: float = math.inf

    def events(self, kind: type[Kind]) -> Iterator[tuple[float, Kind]]:
        for time_ns, event in self.recording.events([kind]):
            time_s = self.recording.seconds_at(time_ns)
            if time_s > self.end_s:
                return
            if time_s >= self.start_s and isinstance(event, kind):
                yield time_s, event

    def updates(self) -> Iterator[tuple[float, Update]]:
        return ((time_s, decode_update(sent.update)) for time_s, sent in self.events(stored.Sent))


def to_plus(excerpt: Excerpt, path: Path) -> int:
    """Smaller pictures are padded at the right and the bottom, which keeps their place."""
    if path.suffix.lower() != ".mha":
        raise InputError("the name of a PLUS sequence must end in .mha")
    times_s, matrices, forces, statuses = [], [], [], []
    rows = columns = 0
    for _, frame in excerpt.events(stored.Frame):
        times_s.append(frame.time_ns / NS_PER_S)
        matrices.append(np.reshape(frame.lps_from_pixel[:] or [np.nan] * 16, (4, 4)))
        forces.append(repr(frame.force_n) if frame.HasField("force_n") else "")
        statuses.append("INVALID" if frame.fault else "OK")
        rows, columns = max(rows, frame.ultrasound.rows), max(columns, frame.ultrasound.columns)
    if times_s:
        images = (ultrasound_of(frame) for _, frame in excerpt.events(stored.Frame))
        write_sequence(
            path,
            np.array(times_s),
            (
                np.pad(one, ((0, rows - one.shape[0]), (0, columns - one.shape[1])))
                for one in images
            ),
            {PLACING_TRANSFORM: np.array(matrices)},
            {FORCE_FIELD: forces, "ImageStatus": statuses},
        )
    return len(times_s)


def to_slicer(excerpt: Excerpt, folder: Path) -> int:
    """Only DEFORMED updates, since Slicer would not show the state of any other."""
    if any(folder.glob("*-slice.nrrd")):
        raise InputError("the folder holds the slices of an earlier export; choose an empty one")
    count = 0
    for _, update in excerpt.updates():
        if update.state is not State.DEFORMED:
            continue
        count += 1
        for name, values, lps_from_pixel in (
            ("slice", update.slice_hu, update.lps_from_pixel),
            ("field", update.field_mm, update.lps_from_pixel),
            ("support", update.support, update.lps_from_pixel),
            ("ultrasound", update.ultrasound, update.lps_from_ultrasound),
        ):
            assert values is not None and lps_from_pixel is not None
            write_image(values[None], lps_from_pixel, folder / f"{update.sequence:06}-{name}.nrrd")
    return count


def to_npz(excerpt: Excerpt, path: Path, with_pictures: bool) -> int:
    count = 0
    with Folder(path, with_pictures) as folder:
        for time_s, update in excerpt.updates():
            folder.write(count, update, time_s)
            count += 1
    return count


def to_tables(excerpt: Excerpt, folder: Path) -> int:
    """The sensors' good samples, before any calibration, on the clock of the PLUS export."""
    count = 0
    with (
        replacing(folder / "forces.csv") as forces_path,
        replacing(folder / "poses.csv") as poses_path,
        forces_path.open("w", newline="") as forces_file,
        poses_path.open("w", newline="") as poses_file,
    ):
        forces, poses = csv.writer(forces_file), csv.writer(poses_file)
        forces.writerow(["time_s", "fx_n", "fy_n", "fz_n", "tx_nm", "ty_nm", "tz_nm"])
        poses.writerow(["time_s", *(f"m{row}{column}" for row in "0123" for column in "0123")])
        for _, samples in excerpt.events(stored.Samples):
            good_forces = [[s.time_ns / NS_PER_S, *s.wrench] for s in samples.forces if not s.fault]
            good_poses = [
                [s.time_ns / NS_PER_S, *s.reference_from_probe]
                for s in samples.poses
                if not s.fault
            ]
            forces.writerows(good_forces)
            poses.writerows(good_poses)
            count += len(good_forces) + len(good_poses)
    return count
