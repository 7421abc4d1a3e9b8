from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "failure"]


class Finding(NamedTuple):
    check: str
    level: Level
    detail: str
    fix: str = ""
