"""Tables on a terminal. Users' text is never read as markup."""

from rich import box
from rich.table import Table
from rich.text import Text

from expctl.runs.display.summary import Grid

STATUS_STYLES = {
    "completed": "green",
    "running": "cyan",
    "interrupted": "yellow",
    "failed": "red",
    "died": "red",
}


def rich_table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    for index, title in enumerate(grid.header):
        is_text = index < grid.text_columns
        table.add_column(Text(title), justify="left" if is_text else "right", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(cell, STATUS_STYLES.get(cell, "")) for cell in row))
    return table
