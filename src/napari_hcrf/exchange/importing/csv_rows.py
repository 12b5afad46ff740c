"""The rows of a CSV table, also as a spreadsheet saves it."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import pairwise

from napari_hcrf.exchange.importing.outline import UnusableError

BEYOND = " beyond the header"
"""The key of what a row holds past its last column."""


def csv_rows(text: str, needed: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by lower-case column. The header has the `needed` columns."""
    lines = io.StringIO(text, newline="").readlines()
    try:
        start, delimiter, header = find_header(lines, needed)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if any(cell.strip() for cell in cells):
                row = {name: _value(cell) for name, cell in zip(header, cells, strict=False)}
                row[BEYOND] = "".join(cells[len(header) :]).strip()
                yield start + 1 + reader.line_num, row
    except csv.Error as error:
        raise UnusableError(f"cannot be read: {error}") from error


def _value(cell: str) -> str:
    """R writes NA for an empty cell."""
    return "" if cell.strip() == "NA" else cell.strip()


def find_header(lines: list[str], needed: Collection[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [name.strip().lower() for name in names]
            if set(needed) <= set(header):
                ordered = sorted(filter(None, header))
                if twice := [name for name, following in pairwise(ordered) if name == following]:
                    raise UnusableError(f"has two columns called {twice[0]}")
                return number, delimiter, header
    raise UnusableError(f"needs a header with the columns {', '.join(needed)}")
