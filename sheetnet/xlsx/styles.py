"""Cell styles as plain values, and their registration with openpyxl."""

from typing import Any, NamedTuple

from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.styles.numbers import NumberFormat
from openpyxl.worksheet.worksheet import Worksheet

FONT = "Calibri"
SCIENTIFIC, SHORT_SCIENTIFIC, ONE_DECIMAL = "0.00E+00", "0E+0", "0.0"
# A conditional format needs an id that no cell style has taken for another format.
_FORMAT_IDS = {SCIENTIFIC: 11, SHORT_SCIENTIFIC: 200, ONE_DECIMAL: 201}


class Style(NamedTuple):
    """Colours are RRGGBB."""

    colour: str = "1F2937"
    fill: str | None = None
    size: float = 11
    bold: bool = False
    italic: bool = False
    format: str = "General"
    align: Any = None
    wrap: bool = False
    indent: int = 0
    # Colours of a line below the cell, above it, and all round it.
    rule: str | None = None
    top: str | None = None
    box: str | None = None

    def but(self, **changes: Any) -> "Style":
        return self._replace(**changes)


class StyleIds(dict[Style, int]):
    """Each style's number in the workbook, given out on first use."""

    def __init__(self, worksheet: Worksheet) -> None:
        self._worksheet = worksheet

    def __missing__(self, style: Style) -> int:
        cell = Cell(self._worksheet, 1, 1)
        cell.font = Font(FONT, style.size, style.bold, style.italic, color="FF" + style.colour, family=2)
        cell.alignment = Alignment(style.align, "center", wrapText=style.wrap or None, indent=style.indent)
        cell.number_format = style.format
        if style.fill:
            cell.fill = PatternFill("solid", "FF" + style.fill)
        if style.rule or style.top or style.box:
            box, top, rule = (
                Side("thin", "FF" + colour) if colour else Side()
                for colour in (style.box, style.top or style.box, style.rule or style.box)
            )
            cell.border = Border(left=box, right=box, top=top, bottom=rule)
        self[style] = cell.style_id
        return self[style]


def differential(
    colour: str | None = None, fill: str | None = None, number_format: str | None = None
) -> DifferentialStyle:
    """What a conditional format changes."""
    return DifferentialStyle(
        font=Font(color="FF" + colour) if colour else None,
        fill=PatternFill("solid", "FF" + fill, "FF" + fill) if fill else None,
        numFmt=NumberFormat(_FORMAT_IDS[number_format], number_format) if number_format else None,
    )
