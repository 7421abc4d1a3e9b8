"""What the phantom is made of. The values are plausible, not those of any one source."""

from enum import IntEnum

import numpy as np


class Tissue(IntEnum):
    OUTSIDE = 0
    SKIN = 1
    FAT = 2
    FASCIA = 3
    MUSCLE = 4
    SLIP = 5  # The thin, very soft layer on which the organs slide under the wall.
    LIVER = 6
    VISCERAL_FAT = 7
    VESSEL_WALL = 8
    VEIN = 9
    ARTERY = 10
    KIDNEY = 11
    FLUID = 12
    GAS = 13
    LESION = 14
    RIB = 15
    RIB_MARROW = 16
    SPINE = 17
    SPINE_MARROW = 18
    GEL = 19
    LUMP = 20


# HU, backscatter amplitude, two-way attenuation in dB/mm, impedance in MRayl, stiffness in kPa.
_PROPERTIES = {
    Tissue.OUTSIDE: (-1000, 0.02, 0.10, 1.55, 15),  # The beam finds coupling gel there.
    Tissue.SKIN: (40, 2.60, 0.50, 1.70, 40),
    Tissue.FAT: (-105, 0.55, 0.30, 1.42, 12),
    Tissue.FASCIA: (10, 3.20, 0.50, 1.62, 25),
    Tissue.MUSCLE: (55, 0.45, 0.45, 1.64, 22),
    Tissue.SLIP: (-60, 2.20, 0.35, 1.48, 4),
    Tissue.LIVER: (112, 1.00, 0.35, 1.65, 9),
    Tissue.VISCERAL_FAT: (-90, 1.70, 0.38, 1.48, 7),
    Tissue.VESSEL_WALL: (120, 2.60, 0.35, 1.72, 9),
    Tissue.VEIN: (185, 0.07, 0.08, 1.61, 4),
    Tissue.ARTERY: (230, 0.07, 0.08, 1.61, 45),
    Tissue.KIDNEY: (175, 0.55, 0.35, 1.62, 14),
    Tissue.FLUID: (12, 0.03, 0.03, 1.52, 6),
    Tissue.GAS: (-950, 2.00, 9.00, 0.40, 4),
    Tissue.LESION: (38, 0.38, 0.28, 1.70, 27),
    Tissue.RIB: (850, 3.00, 9.00, 2.60, 20_000),
    Tissue.RIB_MARROW: (320, 0.30, 9.00, 2.60, 20_000),
    Tissue.SPINE: (700, 3.00, 9.00, 2.60, 20_000),
    Tissue.SPINE_MARROW: (240, 0.30, 9.00, 2.60, 20_000),
    Tissue.GEL: (25, 1.00, 0.35, 1.55, 5),
    Tissue.LUMP: (70, 1.00, 0.35, 1.55, 15),  # As bright as the gel: only stiffness shows it.
}

_TABLE = np.zeros((5, 256), np.float32)
_TABLE[:, list(_PROPERTIES)] = np.transpose(list(_PROPERTIES.values()))
# Look-up tables, by label.
HU, BACKSCATTER, ATTENUATION_DB_MM, IMPEDANCE_MRAYL, YOUNG_KPA = _TABLE

MOVING_BONE = (Tissue.RIB, Tissue.RIB_MARROW)
FIXED_BONE = (Tissue.SPINE, Tissue.SPINE_MARROW)
LESIONS = (Tissue.LESION, Tissue.LUMP)
