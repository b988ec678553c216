"""Identifiers for what CNTK may call anything."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable

from expctl.graph.language.syntax import LITERALS


class Names:
    """Hands out identifiers that differ from each other."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counts: Counter[str] = Counter()

    def claim(self, wish: str, *, numbered: bool = False) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", wish, flags=re.ASCII) or "_"
        stem += "_" * (keyword.iskeyword(stem) or stem in LITERALS)
        while True:
            count = self._counts[stem] = self._counts[stem] + 1
            joint = "_" if stem[-1].isdigit() or not numbered else ""
            name = f"{stem}{joint}{count}" if numbered or count > 1 else stem
            if name not in self.taken:
                self.taken.add(name)
                return name
