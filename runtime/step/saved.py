"""The step's memory as plain arrays, so that a recording can start in the middle of a case."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...arrays import Array
from ...calibration.geometry.fan import Fan
from .view import Placed, View

Saved = Mapping[str, Array]


def packed(owner: str, **values: object) -> dict[str, Array]:
    """None is stored by leaving the name out."""
    return {f"{owner}.{name}": np.asarray(v) for name, v in values.items() if v is not None}


def scalar(saved: Saved, name: str) -> Any:
    return saved[name].tolist() if name in saved else None


def packed_placed(owner: str, placed: Placed) -> dict[str, Array]:
    return packed(
        owner,
        image=placed.view.image,
        fan=placed.view.fan.model_dump_json(),
        lps_from_view=placed.lps_from_view,
        force_n=placed.force_n,
    )


def unpacked_placed(saved: Saved, owner: str) -> Placed:
    view = View(saved[f"{owner}.image"], Fan.model_validate_json(scalar(saved, f"{owner}.fan")))
    return Placed(view, saved[f"{owner}.lps_from_view"], scalar(saved, f"{owner}.force_n"))
