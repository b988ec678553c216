"""HTML and SVG elements. A plain string is always text, and is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from expctl.runs.display.summary import Grid


class Html(str):
    """Markup that is ready for the page."""


Content = str | Iterable["Content"] | None


def render(content: Content) -> Html:
    if content is None or isinstance(content, str):
        return content if isinstance(content, Html) else Html(escape(content or "", quote=False))
    return Html("".join(map(render, content)))


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    """`tag("p.note", text, data_value=1)` is `<p class="note" data-value="1">text</p>`."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(_spelled(value))}"'
        for key, value in given.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{render(content)}</{name}>")


def _spelled(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def section(title: str, *content: Content) -> Html:
    """A titled section, or nothing if it has no content."""
    body = render(content)
    return tag("section", tag("h2", title), body) if body else body


def folded(title: str, *content: Content) -> Html:
    return tag("details", tag("summary", title), *content)


def facts(pairs: Iterable[tuple[str, Content]]) -> Html:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in pairs if value))


def table(
    grid: Grid,
    values: Sequence[Sequence[object]] | None = None,
    below: Sequence[Sequence[str]] = (),
) -> Html:
    """A table. With `values`, one for each cell, a click on a heading sorts the rows by them.

    The rows `below` stay at its end.
    """
    kinds = ["" if index < grid.text_columns else ".number" for index in range(len(grid.header))]
    head = [
        tag(f"th{kind}", tag("button", title) if values else title)
        for kind, title in zip(kinds, grid.header, strict=True)
    ]
    rows = []
    for index, row in enumerate(grid.rows):
        keys = (
            [None if v is None else str(v) for v in values[index]] if values else [None] * len(row)
        )
        cells = zip(kinds, row, keys, strict=True)
        rows.append(
            tag("tr", (tag(f"td{kind}", text, data_value=key) for kind, text, key in cells))
        )
    name = "table.sortable" if values else "table"
    last = [tag("tr", map(tag, (f"td{kind}" for kind in kinds), row)) for row in below]
    parts = tag("thead", tag("tr", head)), tag("tbody", rows), tag("tfoot", last) if last else None
    return tag("div.wide", tag(name, parts))


def document(title: str, *body: Content) -> str:
    """A whole page, which can load nothing from anywhere."""
    files = resources.files(__package__)
    style, script = (Html(files.joinpath(n).read_text("utf-8")) for n in ("page.css", "page.js"))
    policy = (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
    )
    head = Html(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    page = tag(
        "html",
        tag("head", head, tag("title", title), tag("style", style)),
        tag("body", tag("main", *body), tag("script", script)),
        lang="en",
    )
    return f"<!doctype html>\n{page}\n"
