from typing import Literal

ForceUnit = Literal["N", "mN", "kN", "lbf", "klbf", "kgf", "gf"]
TorqueUnit = Literal["N*m", "N*mm", "kN*m", "lbf*in", "lbf*ft", "kgf*cm"]

_LBF_N = 4.4482216152605
_KGF_N = 9.80665

NEWTONS: dict[ForceUnit, float] = {
    "N": 1.0,
    "mN": 1e-3,
    "kN": 1e3,
    "lbf": _LBF_N,
    "klbf": 1e3 * _LBF_N,
    "kgf": _KGF_N,
    "gf": 1e-3 * _KGF_N,
}
NEWTON_METRES: dict[TorqueUnit, float] = {
    "N*m": 1.0,
    "N*mm": 1e-3,
    "kN*m": 1e3,
    "lbf*in": 0.0254 * _LBF_N,
    "lbf*ft": 0.3048 * _LBF_N,
    "kgf*cm": 0.01 * _KGF_N,
}


def contradicts(printed: str, unit: ForceUnit) -> bool:
    """Whether a device's own label names another unit. Scales print kg for kgf, and so on."""
    label = printed.lower().removesuffix("s").removesuffix("f")
    known = {name.lower().removesuffix("f") for name in NEWTONS}
    return label in known and label != unit.lower().removesuffix("f")
