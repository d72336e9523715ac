"""Text tables with aligned columns."""

from collections.abc import Sequence
from typing import IO

from covlint.support.escaping import escape_text

Rows = Sequence[Sequence[object]]
SPACING, TRUNCATION_MARK = "  ", "..."


def write_table(out: IO[str], rows: Rows, indent: str = "", width: int | None = None) -> None:
    """Write `rows`.

    To fit `width`, the longest cells lose their start, which matters least in a path.
    """
    cells = _format_cells(rows)
    widths = _measure_columns(cells)
    while (
        width
        and len(indent) + _sum_widths(widths) > width
        and max(widths) > len(TRUNCATION_MARK) + 1
    ):
        widths[widths.index(max(widths))] -= 1
    for row in cells:
        out.write((indent + SPACING.join(map(_fit_cell, row, widths, strict=True))).rstrip() + "\n")


def fits_width(rows: Rows, width: int) -> bool:
    return _sum_widths(_measure_columns(_format_cells(rows))) <= width


def _format_cells(rows: Rows) -> list[list[str]]:
    return [[escape_text(str(cell)) for cell in row] for row in rows]


def _measure_columns(cells: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*cells, strict=True)]


def _sum_widths(widths: list[int]) -> int:
    return sum(widths) + len(SPACING) * (len(widths) - 1)


def _fit_cell(cell: str, width: int) -> str:
    return (
        cell.ljust(width)
        if len(cell) <= width
        else TRUNCATION_MARK + cell[len(TRUNCATION_MARK) - width :]
    )
