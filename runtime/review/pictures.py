"""An update as one picture: the ultrasound with its field, the static slice, the updated slice."""

import textwrap
from pathlib import Path

import cv2
import numpy as np

from ...arrays import Array
from ...files import write_atomically
from ...proto import State, Support, Update

_SIDE_PX = 512
_WINDOW_HU = (-250, 450)
_ARROW_EVERY_PX = 20
_WHITE, _GREEN, _AMBER, _NAVY = (255, 255, 255), (120, 220, 90), (40, 190, 255), (60, 20, 0)


def write_picture(path: Path, update: Update) -> None:
    is_deformed = update.state is State.DEFORMED
    panels = {
        "ultrasound; arrows: tissue motion since the CBCT": _ultrasound(update),
        "static slice": _slice(update.rigid_slice_hu, update.support),
        "updated slice; outlined: measured": _slice(
            update.slice_hu if is_deformed else None, update.support
        ),
    }
    for title, panel in panels.items():
        _write(panel, title, 20, _WHITE)
    picture = np.pad(np.hstack(list(panels.values())), ((0, 56), (0, 0), (0, 0)))
    caption = f"{update.sequence}  {update.state.name}  {update.reason}"
    for row, line in enumerate(textwrap.wrap(caption, 150)[:2]):
        _write(picture, line, _SIDE_PX + 22 * (row + 1), _GREEN if is_deformed else _AMBER)
    write_atomically(path, cv2.imencode(".png", picture)[1].tobytes())


def _slice(hu: Array | None, support: Array | None) -> Array:
    if hu is None or support is None:
        return np.zeros((_SIDE_PX, _SIDE_PX, 3), np.uint8)
    grey = np.interp(hu, _WINDOW_HU, (0, 255)).astype(np.uint8)
    panel = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    panel[support == Support.OUTSIDE_VOLUME] = _NAVY
    measured = (support == Support.MEASURED).astype(np.uint8)
    outlines, _ = cv2.findContours(measured, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.resize(cv2.drawContours(panel, outlines, -1, _GREEN), (_SIDE_PX, _SIDE_PX))


def _ultrasound(update: Update) -> Array:
    """On the slice's pixels, where there is a slice."""
    image, field_mm, support = update.ultrasound, update.field_mm, update.support
    if image is None:
        return _slice(None, None)
    if update.lps_from_pixel is None or field_mm is None or support is None:
        return cv2.resize(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), (_SIDE_PX, _SIDE_PX))
    assert update.lps_from_ultrasound is not None
    pixel_from_lps = np.linalg.inv(update.lps_from_pixel)
    pixel_from_ultrasound = (pixel_from_lps @ update.lps_from_ultrasound)[:2, (0, 1, 3)]
    placed = cv2.warpAffine(image, pixel_from_ultrasound, support.shape[::-1])
    panel = cv2.cvtColor(placed, cv2.COLOR_GRAY2BGR)
    measured = support[::_ARROW_EVERY_PX, ::_ARROW_EVERY_PX] == Support.MEASURED
    for row, column in (np.argwhere(measured) * _ARROW_EVERY_PX).tolist():
        across, down = np.rint(pixel_from_lps[:2, :3] @ field_mm[row, column]).astype(int).tolist()
        cv2.arrowedLine(
            panel, (column + across, row + down), (column, row), _AMBER, 1, cv2.LINE_AA, 0, 0.3
        )
    return cv2.resize(panel, (_SIDE_PX, _SIDE_PX))


def _write(picture: Array, text: str, row: int, colour: tuple[int, int, int]) -> None:
    cv2.putText(picture, text, (8, row), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
