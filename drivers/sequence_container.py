"""The MetaImage and NRRD files that hold PLUS sequences.

ITK is not used: it refuses files of poses alone, whose images are 0 by 0.
"""

import math
import zlib
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from ..arrays import Array
from ..errors import InputError

MAX_FRAMES = 1_000_000
MAX_HEADER_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 8 << 30
_MAX_LINE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 22


def read_container(path: Path) -> tuple[dict[str, str], int, Array | None]:
    """The header under MetaImage's keys, the number of frames, and (N, H, W) grey as stored."""
    with path.open("rb") as file:
        header = _read_header(file)
        try:
            width, height, *depth, count = (int(size) for size in header["DimSize"].split())
            channels = int(header.get("ElementNumberOfChannels", 1))
        except (KeyError, ValueError):
            raise InputError("the sequence's DimSize is not width, height and frames") from None
        if not 0 < count <= MAX_FRAMES:
            raise InputError(f"the sequence has {count} frames; 1 to {MAX_FRAMES} can be read")
        if width <= 0 or height <= 0:
            return header, count, None
        if depth not in ([], [1]):
            raise InputError("the sequence holds 3D frames; only 2D frames can be read")
        if header.get("ElementType") != "MET_UCHAR" or channels not in (1, 3):
            raise InputError(
                f"the sequence's pixels are {channels} of {header.get('ElementType')}; "
                "only 8-bit grey or RGB can be read"
            )
        shape = (count, height, width, channels)
        compressed = header.get("CompressedData", "").lower() == "true"
        data_name = header.get("ElementDataFile", "LOCAL")
        if data_name.upper() == "LOCAL":
            pixels = _read_pixels(file, shape, compressed)
        elif Path(data_name).name != data_name or not path.with_name(data_name).is_file():
            raise InputError("the sequence's ElementDataFile is not a file beside it")
        else:
            with path.with_name(data_name).open("rb") as data_file:
                pixels = _read_pixels(data_file, shape, compressed)
    if channels == 3:
        pixels = cv2.cvtColor(pixels.reshape(-1, width, 3), cv2.COLOR_RGB2GRAY)
    return header, count, pixels.reshape(count, height, width)


def _read_header(file: BinaryIO) -> dict[str, str]:
    header: dict[str, str] = {}
    is_nrrd = file.read(4) == b"NRRD"
    file.seek(0)
    while (raw := file.readline(_MAX_LINE_BYTES)) and b"\0" not in raw:
        if file.tell() > MAX_HEADER_BYTES:
            raise InputError(f"the sequence's header is over {MAX_HEADER_BYTES >> 20} MiB")
        line = raw.decode(errors="replace").lstrip("\ufeff").strip()
        if is_nrrd and not line:
            return _from_nrrd(header)
        key, _, value = line.partition(":" if is_nrrd else "=")
        header[key.strip()] = value.removeprefix("=").strip()
        if key.strip() == "ElementDataFile":
            return header
    raise InputError("this is not a PLUS sequence (.mha, .mhd, .nrrd), or its header is cut short")


def _from_nrrd(header: dict[str, str]) -> dict[str, str]:
    sizes, kinds = header.get("sizes", "").split(), header.get("kinds", "domain").split()
    if kinds[:1] == ["list"]:
        raise InputError("the sequence's frames are interleaved; save it with frames last")
    channels = sizes.pop(0) if sizes and kinds[:1] not in (["domain"], ["space"]) else "1"
    encoding, pixel_type = header.get("encoding"), header.get("type", "")
    if encoding not in ("raw", "gz", "gzip"):
        raise InputError(f"NRRD encoding {encoding} cannot be read; use raw or gzip")
    is_byte = pixel_type in ("uchar", "unsigned char", "uint8", "uint8_t")
    return header | {
        "DimSize": " ".join(sizes),
        "ElementNumberOfChannels": channels,
        "ElementType": "MET_UCHAR" if is_byte else pixel_type,
        "CompressedData": str(encoding != "raw"),
        "ElementDataFile": header.get("data file", "LOCAL"),
        "UltrasoundImageOrientation": header.get("ultrasound image orientation", "MF"),
    }


def _read_pixels(file: BinaryIO, shape: tuple[int, ...], compressed: bool) -> Array:
    size = math.prod(shape)
    cut_short = InputError(f"the sequence is cut short: it lacks some of its {shape[0]} frames")
    if not compressed:
        start = file.tell()
        if file.seek(0, 2) - start < size:
            raise cut_short
        return np.asarray(np.memmap(file, np.uint8, "c", start, shape))
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"the sequence unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; "
            "split it, or save it uncompressed"
        )
    pixels, filled = np.empty(size, np.uint8), 0
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
    while not inflater.eof:
        packed = inflater.unconsumed_tail or file.read(_CHUNK_BYTES // 16)
        try:
            piece = inflater.decompress(packed, _CHUNK_BYTES)
        except zlib.error as error:
            raise InputError(f"the sequence's compressed pixels are corrupt: {error}") from None
        if not packed and not piece:
            raise cut_short
        if filled + len(piece) > size:
            raise InputError("the sequence holds more pixels than its DimSize says")
        pixels[filled : filled + len(piece)] = np.frombuffer(piece, np.uint8)
        filled += len(piece)
    if filled < size:
        raise cut_short
    return pixels.reshape(shape)
