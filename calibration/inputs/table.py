"""Tables of numbers as people save them: any common separator, titles, notes, units, commas."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Array
from ...errors import InputError
from ...files import read_limited

MAX_BYTES = 2**26
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[+-]?(\d([\d.,' ]*[\d.])?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}([{group}' ]\d{{3}})+({point}\d*)?"
# A comment or a spreadsheet's summary; not a label such as #1, nor an error such as #DIV/0!.
_NOT_DATA = re.compile(r"#(?!\d+$|[A-Z/0]+[!?]$|N/A$).*|(?i:totals?|sum|mean|average):?")
_BLANK = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2019", "--  '")
_UNIT_IN_BRACKETS = re.compile(r"\s+(?=[(\[][^\s)\]]*[)\]])")

Row = tuple[int, list[str]]


def read_text(path: Path) -> str:
    content = read_limited(path, MAX_BYTES, path.name)
    if b"\0" in content:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV (UTF-8)")
    return content.decode("utf-8-sig", errors="replace")


@dataclass(frozen=True)
class Table:
    name: str
    notes: str
    """The lines above the numbers."""
    columns: Mapping[str, tuple[int, str]]
    """Each known column's place and stated unit. Empty if the table has no header."""
    rows: Sequence[Row]
    decimal_comma: bool

    def numeric_places(self) -> list[int]:
        """The columns that mostly hold numbers."""
        sample = self.rows[:: 1 + len(self.rows) // _SAMPLE_LINES]
        counts = Counter(i for _, row in sample for i, c in enumerate(row) if _NUMBER.fullmatch(c))
        return sorted(place for place, count in counts.items() if 2 * count >= max(counts.values()))

    def refuse_first(self, faulty: ArrayLike, cause: str) -> None:
        if len(at := np.flatnonzero(faulty)):
            raise InputError(f"{self.name}, line {self.rows[at[0]][0]}: {cause}")

    def texts(self, place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for _, row in self.rows]

    def numbers(self, places: Sequence[int]) -> Array:
        """One row for each of `rows`, with NaN for a blank."""
        values = np.empty((len(self.rows), len(places)))
        for column, place in zip(values.T, places, strict=True):
            column[:] = [
                self._number(cell, line)
                for cell, (line, _) in zip(self.texts(place), self.rows, strict=True)
            ]
        return values

    def _number(self, cell: str, line: int) -> float:
        group, point = (".", ",") if self.decimal_comma else (",", ".")
        if cell.lower() in _BLANK:
            return np.nan
        plain = cell
        if (group in cell or " " in cell or "'" in cell) and re.fullmatch(
            _GROUPED.format(group=group, point=re.escape(point)), cell
        ):
            plain = re.sub(f"[{group}' ]", "", cell)
        try:
            if group not in plain and np.isfinite(value := float(plain.replace(point, "."))):
                return value
        except ValueError:
            pass
        raise InputError(f"{self.name}, line {line}: {cell[:40]!r} is not a number")


def parse_table(text: str, name: str, aliases: Mapping[str, str], units: Sequence[str]) -> Table:
    """`aliases` maps each spelling of a header, in lower case without punctuation, to a column."""
    lines = text.translate(_TYPOGRAPHY).splitlines()
    try:
        separator = _find_separator([line for line in lines if line.strip()])
        rows = _split(list(enumerate(lines, 1)), separator)
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}") from None
    counts = [0 if _NOT_DATA.fullmatch(row[0]) else _count(row) for _, row in rows]
    if max(counts, default=0) < 2:
        raise InputError(f"{name} holds no table of numbers")
    usual = Counter(count for count in counts if count > 1).most_common(1)[0][0]
    first = next(index for index, count in enumerate(counts) if 2 * count > usual)
    columns: dict[str, tuple[int, str]] = {}
    for index in range(min(counts.index(usual), 100) - 1, -1, -1):
        if len(found := _header(rows[index][1], name, aliases, units)) >= 2:
            columns, first = found, index + 1
            break
    body = [row for row, count in zip(rows[first:], counts[first:], strict=True) if count]
    if not columns and first and not counts[first - 1] and len(rows[first - 1][1]) >= usual:
        _refuse_unknown_header(rows[first - 1], body[0], name, separator)
    _check_widths(body, name, separator)
    notes = "\n".join(lines[: body[0][0] - 1])
    return Table(name, notes, columns, body, _has_decimal_comma(body, name, separator))


def _find_separator(lines: list[str]) -> str:
    """The one that yields the most numbers. Commas and spaces also occur inside cells."""
    sample = list(enumerate(lines[:: 1 + len(lines) // _SAMPLE_LINES]))

    def yield_of(separator: str) -> int:
        counts = (_count(row) for _, row in _split(sample, separator))
        return sum(count for count in counts if count > 1) * (1 if separator in ", " else 2)

    return max("\t;|, ", key=yield_of)


def _split(lines: Sequence[tuple[int, str]], separator: str) -> list[Row]:
    rows = []
    for number, line in lines:
        if separator == " ":
            cells = [cell.strip('"') for cell in _UNIT_IN_BRACKETS.sub("", line).split()]
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = line.split(separator)
        if any(cells := [cell.strip() for cell in cells]):
            rows.append((number, cells))
    return rows


def _count(row: list[str]) -> int:
    # Digits on both sides of a space are two numbers, unless they are grouped in threes.
    return sum(
        1
        for cell in row
        if _NUMBER.fullmatch(cell) and not (" " in cell and re.search(r" (?!\d{3}\b)", cell))
    )


def _header(
    row: list[str], name: str, aliases: Mapping[str, str], units: Sequence[str]
) -> dict[str, tuple[int, str]]:
    first = re.sub(r"^[#%]\s*(columns\s*=)?", "", row[0])
    cells = row[1:] if row[0] in ("#", "%") else [first, *row[1:]]
    columns: dict[str, tuple[int, str]] = {}
    for place, cell in enumerate(cells):
        words = re.findall(r"[^\W_]+", cell.lower().replace("°", " deg"))
        unit = ""
        if "".join(words) not in aliases and len(words) > 1:
            if words[-1] not in units and not cell.endswith((")", "]")):
                continue
            unit = words.pop()
        if column := aliases.get("".join(words)):
            if column in columns and column != "label":
                raise InputError(f"{name} has two columns for {column}; remove one")
            columns[column] = (place, unit)
    return columns


def _refuse_unknown_header(above: Row, first: Row, name: str, separator: str) -> None:
    """Reading by position would ignore what such a header says of order and units."""
    line, cells = above
    if separator != " " and len(cells) == len(first[1]) and sum(map(bool, cells)) > 2:
        raise InputError(
            f"{name}, line {line}: these column names are not known; "
            "use names such as t, x, y, z, qx, qy, qz, qw, a, b, c, fx, fy, fz"
        )


def _check_widths(rows: Sequence[Row], name: str, separator: str) -> None:
    """A number too many or too few would shift the rest into the wrong columns."""
    usual = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for line, row in rows:
        if _count(row[usual:]) or (separator == " " and len(row) < usual):
            raise InputError(f"{name}, line {line}: {len(row)} values, where others have {usual}")


def _has_decimal_comma(rows: Sequence[Row], name: str, separator: str) -> bool:
    """Decided for the whole table, by the cells that can be read only one way."""
    doubtful = None
    points = False
    for line, row in rows:
        for cell in row:
            if "," not in cell:
                points = points or ("." in cell and bool(_NUMBER.fullmatch(cell)))
            elif _NUMBER.fullmatch(cell):
                if "." in cell or cell.count(",") > 1:
                    return cell.count(",") == 1 and cell.rfind(",") > cell.rfind(".")
                if not re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
                    return True
                doubtful = doubtful or (line, cell)
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if doubtful and not points and separator != ";":
        raise InputError(
            f"{name}, line {doubtful[0]}: {doubtful[1]!r} could hold a decimal comma or a "
            "thousands separator; save the numbers with decimal points"
        )
    return bool(doubtful) and not points
