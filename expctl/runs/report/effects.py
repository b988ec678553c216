"""The part of a sweep's report that says which keys mattered."""

from collections.abc import Sequence

from expctl.runs.compare.effects import NONE_MATTERED, Effect
from expctl.runs.display.summary import Grid
from expctl.runs.report.markup import Content, Html, table, tag

_WIDTH, _HEIGHT = 240, 12
_METHOD = (
    "A share is how much of the variance in the order of the trials a key explains on its own. "
    "The rest is noise, or what keys do only together. Pruned trials are placed by how far they "
    "came, and failed ones last. A key that is within noise may matter over a wider range, or with "
    "more trials."
)


def effects_table(found: Sequence[Effect]) -> Content:
    if not found:
        return None
    if all(effect.share is None for effect in found):
        advice = "Sweep several seeds, such as seed=1,2,3, or more trials."
        return tag("p.note", f"There are too few trials to tell a key from noise. {advice}")
    rows = [[e.key, e.verdict, e.best or "", _bar(e)] for e in found]
    none_did = all(effect.verdict != "mattered" for effect in found)
    return (
        tag("p", NONE_MATTERED) if none_did else None,
        table(Grid(["key", "verdict", "best on average", "share"], rows, text_columns=4)),
        tag("p.note.caption", _METHOD),
    )


def _bar(effect: Effect) -> Html:
    if effect.share is None:
        return Html()
    colour = "--blue" if effect.verdict == "mattered" else "--faint"
    bars = (
        tag("rect", width=width, height=_HEIGHT, rx=2, style=f"fill: var({fill})")
        for width, fill in ((_WIDTH, "--rule"), (_WIDTH * effect.share, colour))
    )
    return tag("span", tag("svg", bars, width=_WIDTH, height=_HEIGHT), f"\u2003{effect.share:.0%}")
