"""What the text of a cell looks like. The patterns suit both Python and Arrow."""

import re

MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"])
"""What a numeric cell with no value says, in lower case."""

_SPACE = " \xa0\u202f\u2009"
_BEFORE, _AFTER = rf"^[-+−($€£]{{0,3}}[{_SPACE}]?", rf"[-)%$€£{_SPACE}]{{0,3}}$"
_EXPONENT = r"([eE][+-]?\d+)?"

NUMBER_LIKE = rf"{_BEFORE}[.,]?\d[\d.,'’{_SPACE}]*{_EXPONENT}{_AFTER}"
EITHER_MARK = rf"{_BEFORE}[1-9]\d{{0,2}}[.,]\d{{3}}{_AFTER}"
"""A number with three decimals, or a group of thousands."""


def with_decimals(mark: str, other: str) -> str:
    """The numbers that can have `mark` as their decimal mark."""
    whole = rf"(\d*|[1-9]\d{{0,2}}([{other}'’{_SPACE}]\d{{3}})+)"
    return rf"{_BEFORE}{whole}[{mark}]\d+{_EXPONENT}{_AFTER}"


def with_groups(mark: str, other: str) -> str:
    """The numbers in which `other` can only group thousands."""
    group = rf"[{other}]\d{{3}}"
    return rf"{_BEFORE}[1-9]\d{{0,2}}({group})+({group}|[{mark}]\d+){_AFTER}"


_NUMBER_LIKE = re.compile(NUMBER_LIKE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.match(cell))
