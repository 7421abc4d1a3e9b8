"""NRRD and MetaImage: a text header, then the voxels, in the same file or one beside it."""

import bz2
import io
import re
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from isal import igzip, isal_zlib

from ...arrays import Array
from ...errors import InputError
from .volume import Volume
from .voxels import Layout, Stream, read_block

OpenBeside = Callable[[str], Stream]

_MAX_HEADER_LINES = 10_000
_MAX_LINE_BYTES = 65_536
_NRRD_TYPES = {
    "i1": "signed char, int8, int8_t",
    "u1": "uchar, unsigned char, uint8, uint8_t",
    "i2": "short, short int, signed short, signed short int, int16, int16_t",
    "u2": "ushort, unsigned short, unsigned short int, uint16, uint16_t",
    "i4": "int, signed int, int32, int32_t",
    "u4": "uint, unsigned int, uint32, uint32_t",
    "i8": "longlong, long long, long long int, signed long long, int64, int64_t",
    "u8": "ulonglong, unsigned long long, unsigned long long int, uint64, uint64_t",
    "f4": "float",
    "f8": "double",
}
_META_TYPES = {
    "i1": "met_char",
    "u1": "met_uchar",
    "i2": "met_short",
    "u2": "met_ushort",
    "i4": "met_int, met_long",
    "u4": "met_uint, met_ulong",
    "i8": "met_long_long",
    "u8": "met_ulong_long",
    "f4": "met_float",
    "f8": "met_double",
}
_NRRD_SIGNS_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
}
_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def read_nrrd(stream: Stream, beside: OpenBeside, max_voxels: int) -> Volume:
    fields = _read_fields(stream, ": ", last_key="")
    signs = _NRRD_SIGNS_TO_LPS.get(fields.get("space", "").lower())
    if signs is None:
        raise InputError("the NRRD file has no geometry: its `space` is not LPS, LAS or RAS")
    size_xyz = _size(fields["sizes"])
    units = re.findall(r'"(.*?)"', fields.get("spaceunits", "")) or ["mm"] * 3
    if not set(units) <= set(_MM_PER_UNIT):
        raise InputError("the NRRD file's `space units` are not mm, cm, m or um")
    scale = np.array(signs) * [_MM_PER_UNIT[unit] for unit in units]
    axes = _geometry(fields, "space directions").reshape(3, 3).T
    lps_from_index = np.diag([*scale, 1]) @ _affine(axes, _geometry(fields, "space origin"))
    dtype = _dtype(_NRRD_TYPES, fields["type"], fields.get("endian", "").lower() == "big")
    if np.dtype(dtype).itemsize > 1 and "endian" not in fields:
        raise InputError("the NRRD file does not give its byte order")
    encoding = fields["encoding"].lower()
    if encoding not in ("raw", "gz", "gzip", "bz2", "bzip2"):
        raise InputError("the NRRD file's encoding is not raw, gzip or bzip2; save it as one")
    with ExitStack() as stack:
        if "datafile" in fields:
            stack.enter_context(stream := beside(fields["datafile"]))
        if int(fields.get("lineskip", 0)):
            raise InputError("the NRRD file uses `line skip`; save it again as one .nrrd file")
        if encoding != "raw":
            opener = igzip.open if encoding.startswith("gz") else bz2.open
            stream = stack.enter_context(opener(stream))
        layout = Layout(size_xyz, np.dtype(dtype), lps_from_index)
        _skip(stream, int(fields.get("byteskip", 0)), layout)
        return read_block(stream, layout, max_voxels)


def read_metaimage(stream: Stream, beside: OpenBeside, max_voxels: int) -> Volume:
    fields = _read_fields(stream, "=", last_key="elementdatafile")
    true = {key for key, value in fields.items() if value.lower() in ("true", "t", "1")}
    if int(fields.get("elementnumberofchannels", 1)) != 1:
        raise InputError("the image holds colours or vectors, not HU")
    if "binarydata" in fields and "binarydata" not in true:
        raise InputError("the MetaImage file holds its voxels as text; save it as binary")
    size_xyz = _size(fields["dimsize"])
    if fields.get("anatomicalorientation", "RAI").upper() == "RAI":
        fields.setdefault("orientation", "1 0 0 0 1 0 0 0 1")  # The format's own default.
    directions = _geometry(fields, "TransformMatrix", "Rotation", "Orientation").reshape(3, 3).T
    axes = directions * _geometry(fields, "ElementSpacing", "ElementSize")
    mm = _MM_PER_UNIT.get(fields.get("distanceunits", "mm").lower().strip("?"), np.nan)
    origin = _geometry(fields, "Offset", "Position", "Origin")
    big_endian = bool(true & {"binarydatabyteordermsb", "elementbyteordermsb"})
    layout = Layout(
        size_xyz,
        np.dtype(_dtype(_META_TYPES, fields["elementtype"], big_endian)),
        _affine(axes * mm, origin * mm),
        float(fields.get("elementtointensityfunctionslope", 1)),
        float(fields.get("elementtointensityfunctionoffset", 0)),
    )
    with ExitStack() as stack:
        if fields["elementdatafile"].upper() != "LOCAL":
            stack.enter_context(stream := beside(fields["elementdatafile"]))
            _skip(stream, int(fields.get("headersize", 0)), layout)
        if "compresseddata" in true:
            stream = io.BufferedReader(_Inflating(stream))
        return read_block(stream, layout, max_voxels)


def _read_fields(stream: Stream, separator: str, last_key: str) -> dict[str, str]:
    """Keys come back in lower case, without spaces."""
    fields = {}
    for _ in range(_MAX_HEADER_LINES):
        line = stream.readline(_MAX_LINE_BYTES).decode(errors="replace")
        key, _, value = line.partition(separator)
        key = "".join(key.lower().split())
        if key.startswith("seq_frame"):
            raise InputError("this is a tracked ultrasound sequence, not a volume")
        fields[key] = value.strip()
        if key == last_key:
            return fields
        if not line:
            raise InputError("the volume's header is cut short; copy the file again")
    raise InputError(f"the volume's header is past the limit of {_MAX_HEADER_LINES} lines")


def _size(text: str) -> tuple[int, ...]:
    size = tuple(map(int, text.split()))
    if len(size) != 3:
        raise InputError(f"the image has {len(size)} axes; it is not one three-dimensional volume")
    return size


def _geometry(fields: dict[str, str], *synonyms: str) -> Array:
    for name in synonyms:
        if text := fields.get(name.lower().replace(" ", "")):
            return np.array(re.sub("[(),]", " ", text).split(), dtype=np.float64)
    raise InputError(f"the volume has no geometry: its header gives no `{synonyms[0]}`")


def _affine(axes: Array, origin: Array) -> Array:
    return np.vstack((np.column_stack((axes, origin)), (0, 0, 0, 1)))


def _dtype(table: dict[str, str], name: str, big_endian: bool) -> str:
    for code, names in table.items():
        if name.lower() in names.split(", "):
            return (">" if big_endian else "<") + code
    raise InputError("the volume's voxels are of a type that is not a plain number")


def _skip(stream: Stream, count: int, layout: Layout) -> None:
    """Both formats use -1 for "the voxels are the last bytes of the file"."""
    if count == -1:
        stream.seek(-int(np.prod(layout.size_xyz)) * layout.dtype.itemsize, io.SEEK_END)
    elif count:
        stream.seek(count, io.SEEK_CUR)


class _Inflating(io.RawIOBase):
    """A zlib stream as a file. Neither zlib nor isal offers one."""

    def __init__(self, compressed: Stream) -> None:
        self._compressed = compressed
        self._inflater = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS)  # zlib or gzip

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._inflater.eof:
            pending = self._inflater.unconsumed_tail or self._compressed.read(65_536)
            if piece := self._inflater.decompress(pending, len(buffer)):
                buffer[: len(piece)] = piece
                return len(piece)
            if not pending:
                raise EOFError
        return 0
