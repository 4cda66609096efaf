"""A small table of measurements, as a spreadsheet or a script saved it."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from lm_zoo.data.files import file_format, open_text
from lm_zoo.data.tables import SEPARATORS, split_table
from lm_zoo.errors import UserError, require

MOST_ROWS = 100_000
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


class NumberTable:
    """Its header is the first line, which must have a column by one of `names`."""

    def __init__(self, path: Path, names: Sequence[str], way_out: str) -> None:
        self.path, (suffix, compression) = path, file_format(path)
        separators, wanted = SEPARATORS.get(suffix, SEPARATORS[".csv"]), set(map(_plain, names))
        try:
            with open_text(path, compression, "utf-8") as file:
                rows = split_table(file, path, separators, lambda x: wanted & {*map(_plain, x)})
                self.header = [name.strip() for name in next(rows, (0, []))[1]]
                require(self.header, f"{path} is empty")
                self.require_column(self.find(*names), names[0], way_out)
                self._rows = dict(itertools.islice(rows, MOST_ROWS + 1))
        except UnicodeError:
            raise UserError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
        require(len(self._rows) <= MOST_ROWS, f"{path} has over {MOST_ROWS:,} rows, the limit")
        self.lines, self._has_decimal_commas = list(self._rows), False

    def find(self, *names: str) -> str | None:
        """The column by the first of `names`, or else the only one by any other."""
        for wanted in (names[:1], names[1:]):
            found = [name for name in self.header if _plain(name) in map(_plain, wanted)]
            require(
                len(found) < 2,
                f"{self.path} has the columns {found}, and any could be {names[0]}; rename one",
            )
            if found:
                return found[0]
        return None

    def require_column(self, found: str | None, name: str, way_out: str) -> None:
        require(
            found,
            f"{self.path} has no column {name!r}, only {str(self.header)[:200]}; "
            f"{way_out}, or make the header the table's first line",
        )

    def texts(self, name: str) -> list[str]:
        index = self.header.index(name)
        return ["".join(row[index : index + 1]).strip() for row in self._rows.values()]

    def numbers(
        self, name: str, optional: bool = False, zero: bool = False, skipped: Sequence[bool] = ()
    ) -> list[float | None]:
        """Each above 0, or at least `zero`. None for a `skipped` row, or an `optional` blank."""
        cells, found = self.texts(name), list[float | None]()
        marked = [cell for cell in cells if "," in cell]
        is_decimal = not all(map(_THOUSANDS.fullmatch, marked))
        is_clear = is_decimal or not marked or any(x.count(",") > 1 or "." in x for x in cells)
        self._has_decimal_commas |= is_decimal
        if self._has_decimal_commas and is_clear:
            marked = [cell for cell in cells if _THOUSANDS.fullmatch(cell.replace(".", ","))]
            is_clear = not any("." in cell for cell in marked)
        require(
            is_clear,
            f"{self.path}: the mark in {''.join(marked[:1])} under {name!r} could be for decimals "
            "or thousands; save the numbers with a decimal point and no other mark",
        )
        for line, cell, is_skipped in itertools.zip_longest(self.lines, cells, skipped):
            if is_skipped or (optional and not cell):
                found.append(None)
                continue
            try:
                number = float(cell.replace(",", "." if is_decimal else ""))
            except ValueError:
                number = math.nan
            require(
                0 < number < math.inf or (zero and number == 0),
                f"{self.path} line {line}: {name!r} is {cell!r}, not a number above 0 such as "
                "2.5 or 1.2e9; mend it, or delete the row",
            )
            found.append(number)
        return found


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name.strip().casefold())
