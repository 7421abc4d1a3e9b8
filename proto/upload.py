"""A volume on the client's disk, as chunks. No file name leaves the client."""

from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import InputError
from . import guidance_pb2 as pb

CHUNK_BYTES = 1 << 20

Progress = Callable[[int, int], object]


def volume_chunks(path: Path, series: str, progress: Progress | None) -> Iterator[pb.VolumeChunk]:
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    if any(file.suffix.lower() in (".mhd", ".nhdr") for file in files):
        raise InputError("a .mhd or .nhdr header finds its voxels by name; upload a zip of both")
    files = [file for file in files if file.stat().st_size]
    total_bytes, sent_bytes = sum(file.stat().st_size for file in files), 0
    if not files:
        raise InputError(f"{path} is empty")
    yield pb.VolumeChunk(header=pb.VolumeHeader(total_bytes=total_bytes, series=series))
    for index, file in enumerate(files):
        with file.open("rb") as content:
            while data := content.read(CHUNK_BYTES):
                yield pb.VolumeChunk(file_index=index, data=data)
                sent_bytes += len(data)
                if progress is not None:
                    progress(sent_bytes, total_bytes)
