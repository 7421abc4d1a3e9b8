"""What calibration takes from a PLUS device set file: the phantom, transforms and frame names."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ...arrays import Array
from ...errors import InputError
from .table import read_text


@dataclass(frozen=True)
class PlusConfig:
    wires_mm: Array
    """[N-wire, its three wires, front or back end, xyz]. The middle wire is the diagonal."""
    landmarks_mm: Array
    transforms: dict[str, Array]
    """By PLUS name: "AToB" is b_from_a."""
    frames: dict[str, str]
    """This file's names for the Image, Probe, Phantom and Reference frames."""


def read_plus_config(path: Path) -> PlusConfig:
    text = read_text(path)
    if "<!ENTITY" in text:
        raise InputError(f"{path.name} defines XML entities, which a PLUS file does not")
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path.name} is not a PLUS configuration: {error}") from None

    def numbers(element: ElementTree.Element, key: str, count: int) -> Array:
        try:
            values = np.array(element.get(key, "").split(), np.float64).reshape(count)
            return np.asarray_chkfinite(values)
        except ValueError:
            raise InputError(
                f"{path.name}: a {element.tag}'s {key} is not {count} numbers"
            ) from None

    wires = [
        [[numbers(wire, f"EndPoint{end}", 3) for end in ("Front", "Back")] for wire in pattern]
        for element in root.iter("Pattern")
        if element.get("Type", "").lower() == "nwire" and (pattern := element.findall("Wire"))
    ]
    if any(len(pattern) != 3 for pattern in wires):
        raise InputError(f"{path.name}: an NWire pattern does not have three wires")
    landmarks = [numbers(landmark, "Position", 3) for landmark in root.iter("Landmark")]
    transforms = {
        f"{element.get('From')}To{element.get('To')}": numbers(element, "Matrix", 16).reshape(4, 4)
        for element in root.iter("Transform")
    }
    named = {
        key: value
        for element in root
        if element.tag.endswith("ProbeCalibrationAlgo")
        for key, value in element.items()
    }
    roles = ("Image", "Probe", "Phantom", "Reference")
    return PlusConfig(
        np.array(wires).reshape(-1, 3, 2, 3),
        np.array(landmarks).reshape(-1, 3),
        transforms,
        {role: named.get(f"{role}CoordinateFrame", role) for role in roles},
    )
