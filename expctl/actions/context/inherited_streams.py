"""Streams for training that starts from a saved model, in the order that its values expect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from expctl.core.errors import Refusal
from expctl.core.streams import Role, Stream
from expctl.data.encoders import ENCODERS


def inherited(
    learned: Mapping[str, Stream],
    saved: Mapping[str, Stream],
    roles: Mapping[str, Role],
    declared: Mapping[str, Stream],
) -> dict[str, Stream]:
    """The streams as learned from the new data, with the saved order of columns and classes."""
    read = {learned[name].labels for name in learned if roles.get(name) == "input"}
    streams = dict(learned)
    for name in learned.keys() & saved.keys():
        new, old = learned[name], saved[name]
        resizable = declared[name].shape is None
        if new.encoding.get("tokenizer") == old.encoding.get("tokenizer") == "bpe":
            if resizable or new.shape == old.shape:  # Subwords go with their merges.
                encoding = {**new.encoding, "merges": old.encoding["merges"]}
                streams[name] = replace(new, shape=old.shape, labels=old.labels, encoding=encoding)
        elif new.labels and old.labels and "definition" not in new.encoding:
            # Fewer classes to predict are another task; fewer words are the same language.
            if resizable and new.labels in read and set(new.labels) < set(old.labels):
                streams[name] = replace(new, shape=old.shape, labels=old.labels)
            elif len(new.labels) == len(old.labels) or new.shape == old.shape:
                labels = _in_places(new.labels, old.labels, prod(new.shape or ()))
                streams[name] = replace(new, labels=labels)
        elif "categories" in new.encoding and "categories" in old.encoding:
            streams[name] = _columns(name, new, old, resizable)
        elif not new.labels and _same_chosen_encoder(new, old):
            streams[name] = replace(old, read_as=new.read_as)
    return streams


def _same_chosen_encoder(new: Stream, old: Stream) -> bool:
    """Whether both ask alike for an encoder. The saved values fit only what it learned then."""
    if not (new.read_as and old.read_as and ENCODERS[new.read_as["encoder"]].chosen_by):
        return False
    now, then = (s.read_as["reader"]["streams"][s.read_as["name"]] for s in (new, old))
    return bool(now == then and new.encoding.get("columns") == old.encoding.get("columns"))


def _in_places(labels: Sequence[str], places: Sequence[str], size: int) -> tuple[str, ...]:
    """Each label where it was, and the new ones in the places that are free."""
    kept, known = set(labels), set(places)
    new, room = [label for label in labels if label not in known], max(0, size - len(places))
    rest = iter(new[room:])
    return (*(label if label in kept else next(rest, label) for label in places), *new[:room])


def _columns(name: str, new: Stream, old: Stream, resizable: bool) -> Stream:
    now, then = ([c.casefold() for c in s.encoding["columns"]] for s in (new, old))
    same_size = prod(new.shape or ()) == prod(old.shape or ())
    if sorted(now) == sorted(then) and (same_size or resizable):
        return replace(new, shape=new.shape if same_size else old.shape, encoding=old.encoding)
    places = {column: place for place, column in enumerate(then)}
    if same_size and any(places.get(column, place) != place for place, column in enumerate(now)):
        raise Refusal.of(
            f"reader.streams.{name}.columns",
            f"the model to start from has {', '.join(old.encoding['columns']):.300}, so its values "
            "would meet other columns; list those that both have in its places",
        )
    return new
