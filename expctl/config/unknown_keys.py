"""What to say about a key that the schema does not have."""

import difflib
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from expctl.config import legacy, tree
from expctl.config.schema import SECTIONS, Experiment, classes_at
from expctl.config.tree import KeyPath

_MOST_LISTED = 12
_ELSEWHERE = {
    "lr": "learning_rate",
    "epochs": "max_epochs",
    "batch_size": "minibatch_size",
    "loss": "criterion",
}
"""What other toolkits call our keys."""
COMMA_IN_BRACES = "is what is left of a value cut at a comma; inside {...}, put quotes around it"


class Advice(NamedTuple):
    """What to tell the user about an unknown key."""

    message: str
    meant: str | None = None
    """The valid key of the same mapping that was probably meant."""


def advise(key: str, value: Any, parent: KeyPath, valid: Collection[str]) -> Advice:
    """Advice on a key that is not among `valid`, the keys of the mapping at `parent`."""
    if value is None and key.endswith((")", "]")):
        return Advice(COMMA_IN_BRACES)
    if value is None and key.isdigit():
        return Advice("is what follows a comma in a number; write 0.5 or 1024, with no comma")
    if value is None and (":" in key or "=" in key):
        return Advice("unknown key; write key: value, with a space after the colon")
    if same := legacy.respelled(key, valid):
        why = "keys are snake_case" if "-" in key or key.islower() else "CNTK's spelling"
        return Advice(f"{why}; write {tree.dotted((*parent, same))}", same)
    if "." in key:
        first, _, rest = key.partition(".")
        return Advice(f"dots work only on the command line; write {first}: {{{rest}: ...}}")
    if legacy.is_legacy(key) and (advice := _for_legacy(key, parent, valid)):
        return advice
    key = _ELSEWHERE.get(key, key)
    for cutoff in (0.8, 0.6):
        if nearest := difflib.get_close_matches(key.lower(), valid, 1, cutoff):
            return Advice(f"unknown key; did you mean {nearest[0]}?", nearest[0])
        if home := home_of(key):
            return Advice(f"does not belong here; write {home}")
    if len(valid) > _MOST_LISTED and parent[-1:] and parent[-1] in SECTIONS:
        return Advice(f"unknown key; expctl --help {parent[-1]} lists them")
    return Advice(f"unknown key; there are {', '.join(valid)}")


def _for_legacy(key: str, parent: KeyPath, valid: Collection[str]) -> Advice | None:
    new = legacy.replacement(key)
    if new is None:
        return Advice("CNTK's key, no longer needed; remove it")
    if (last := new.rpartition(".")[2]) in valid:
        return Advice(f"CNTK's key; write {tree.dotted((*parent, last))}", last)
    if key.islower() and "." not in new:
        return None  # an ordinary word, far from the place where CNTK uses it
    return Advice(f"CNTK's key; write {new}")


def home_of(key: str) -> str | None:
    """The dotted key of the schema that ends in this one, nearest to the top."""
    homes, key = _homes(), _ELSEWHERE.get(key, key)
    return homes[name] if (name := legacy.respelled(key, homes)) else None


@cache
def _homes() -> dict[str, str]:
    paths = sorted(schema_paths(), key=len, reverse=True)
    return {p[-1]: tree.dotted(p) if len(p) > 1 else f"{p[0]} at the top level" for p in paths}


def schema_paths(parent: KeyPath = (), root: Any = Experiment) -> Iterator[KeyPath]:
    """Every key of the schema that does not stand under a name of the user's."""
    classes = classes_at(parent, root)
    for key in classes[0].model_fields if len(classes) == 1 else ():
        yield (*parent, key)
        yield from schema_paths((*parent, key), root)
