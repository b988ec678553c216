"""Whether the subfolders of a folder of pictures or sound are classes or data sets."""

import re
from collections import Counter
from collections.abc import Iterable

_DATA_SETS = {
    "train": "train|training|trn|trainval",
    "validation": "validation|validate|valid|val|dev|development",
    "test": "test|testing|tst|eval|evaluation|holdout|heldout",
}
_ENDING = "s|sets?|data|images?|imgs?|split"

Tree = dict[str, set[str]]
"""The names of the folders within each subfolder; "" stands for files directly in it."""


def tree_of(keys: Iterable[str]) -> Tree:
    """`keys` are the files' paths within the folder."""
    tree: Tree = {}
    for key in keys:
        top, *inner = key.split("/")
        if inner:
            tree.setdefault(top, set()).add(inner[0] if inner[1:] else "")
    return tree


def data_set_of(folder: str) -> str | None:
    """What a name such as `training_set`, `seg_test` or `Val2017` stands for."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", folder)]
    for name, spellings in _DATA_SETS.items():
        if any(re.fullmatch(f"({spellings})({_ENDING})?", word) for word in words):
            return name
    return None


def data_set_folders(tree: Tree) -> dict[str, str]:
    """The subfolders that are data sets, each with its kind. Beside `bus`, `train` is a class."""
    named = {top: name for top in sorted(tree) if (name := data_set_of(top))}
    nested = [top for top in named if "" not in tree[top]]
    if len(named) == len(tree):
        return named if nested or len(set(named.values())) > 1 else {}
    plain = {top.lower() for top in named} >= {"train", "test"}
    return named if plain or (nested and len(set(named.values())) > 1) else {}


def doubt_about_classes(tree: Tree) -> str | None:
    """Why the subfolders may not be the classes, if the folders within them look as likely."""
    counts = Counter(name for inner in tree.values() for name in inner)
    shared = sorted(name for name, count in counts.items() if count == len(tree) and name)
    if len(shared) < 2 or all(map(data_set_of, shared)):
        return None
    return f"the classes could be {_some(tree)}, or the folders within: {_some(shared)}"


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:4]) + ", ..." * (len(ordered) > 4)
