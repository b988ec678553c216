"""A table of scores as LaTeX."""

import re
from collections.abc import Sequence
from itertools import groupby

from expctl.runs.compare.table import Figure, ScoreColumn, ScoreTable

_ARROWS = {"lower": r" $\downarrow$", "higher": r" $\uparrow$"}
_SPECIAL = {
    **{mark: f"\\{mark}" for mark in "{}$&#_%"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these would be read as arguments of the \\ before.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
}
_ENDS = r",\,"
_WRAPPED_FROM = 32
"""The length of a value from which its column is a paragraph."""
_LONGEST_WORD = 18


def latex(table: ScoreTable) -> str:
    """A float with booktabs' rules, which shrinks if it is wider than the text."""
    kinds = [_column_kind(values) for values in table.keys.values()]
    columns = [
        *([_breakable(text) for text in values] for values in table.keys.values()),
        [str(count) for count in table.counts],
        *([_figure(figure) for figure in column.figures] for column in table.columns),
    ]
    lines = [
        r"% Needs \usepackage{array,booktabs,graphicx}.",
        r"\begin{table}[tbp]",
        r"\centering",
        rf"\caption{{{_text(table.caption)}}}",
        r"\smallskip",
        r"\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(kinds)}r{'c' * len(table.columns)}}}",
        r"\toprule",
        *_header(table),
        r"\midrule",
        *(_row(cells) for cells in zip(*columns, strict=True)),
        *(line for row in table.baseline_rows(_figure) for line in (r"\midrule", _row(row))),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _column_kind(values: Sequence[str]) -> str:
    """A paragraph for long values, unless a part that cannot wrap would stick out of it."""
    parts = (part for value in values for part in re.split(r"[\s(/]", value))
    wraps = max(map(len, values)) >= _WRAPPED_FROM and max(map(len, parts)) <= _LONGEST_WORD
    return r">{\raggedright}p{11em}" if wraps else "l"


def _header(table: ScoreTable) -> list[str]:
    """Two rows: what was scored, such as `test`, above the names of its nodes."""
    above, rules, place = [""] * (len(table.keys) + 1), [], len(table.keys) + 2
    # A column that is no score of its own, such as a difference, belongs to the one before.
    sources: list[str] = []
    for column in table.columns:
        sources += [column.name.partition(".")[0]] if "." in column.name else sources[-1:]
    for source, columns in groupby(sources):
        count = len(list(columns))
        above.append(rf"\multicolumn{{{count}}}{{c}}{{{_text(source)}}}")
        rules.append(rf"\cmidrule(lr){{{place}-{place + count - 1}}}")
        place += count
    below = [*map(_text, table.keys), "$n$", *map(_title, table.columns)]
    return [_row(above), " ".join(rules), _row(below)]


def _title(column: ScoreColumn) -> str:
    node = column.name.split(".", 1)[-1].replace("_", " ")
    return _text(node) + _ARROWS.get(column.direction or "", "")


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(text: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return re.sub("-(?=-)", "-{}", "".join(_SPECIAL.get(each, each) for each in printable))


def _breakable(value: str) -> str:
    """A long expression or path may have no space at which to wrap."""
    text = _text(value)
    return text if len(value) <= _LONGEST_WORD else re.sub("[(/]", r"\g<0>\\allowbreak{}", text)


def _figure(figure: Figure | None) -> str:
    if figure is None:
        return "--"
    text = rf"\mathbf{{{_number(figure.text)}}}" if figure.is_best else _number(figure.text)
    if figure.deviation:
        text += rf"\,{{\scriptstyle\pm\,{_number(figure.deviation)}}}"
    if figure.interval:
        text += rf"\,{{\scriptstyle[{_ENDS.join(map(_number, figure.interval))}]}}"
    return f"${text}$" + (f" ($n = {figure.n}$)" if figure.n else "")


def _number(text: str) -> str:
    digits, _, power = text.replace(",", "{,}").partition("e")
    return rf"{digits} \times 10^{{{int(power)}}}" if power else digits
