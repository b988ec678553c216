"""The experiment that `expctl init` writes for a table with columns of free text."""

from dataclasses import replace
from typing import Any

from expctl.starters.experiment import COSINE_SEARCH, Starter, adamw, epochs_for, listed
from expctl.starters.tables.columns import TableColumn
from expctl.starters.tables.experiment import inputs_of, notes_of, purpose_of
from expctl.starters.tables.reading import Inputs, feature_streams, new_file, reading_of
from expctl.starters.tables.sizes import sizes_for
from expctl.starters.tables.survey import TableSurvey
from expctl.starters.tables.targets import ending, objective, writing

_MOST_TOKENS = 512
_CHARACTERS_FOR_A_SUBWORD = 200
"""With fewer, too many subwords are too rare to be learned."""

_NETWORK = """\
vars:
  hidden: 64
{members}\
macros:
  read(tokens):  # a text's most telling phrases, beside the sum of all its subwords
    nodes:
      e: dropout(embedding(tokens, 32), rate=0.5)
      phrases: sequence_max(relu(conv1d(e, hidden, 3, pad=true)))
      bag: sequence_sum(e) / sqrt(last(sequence_position(tokens)) + 1)
    output: concat([dropout(phrases, rate=0.5), bag])
nodes:  # expressions, in any order
"""

_WITH_FEATURES = """\
  x: concat([{inputs}])
  h: tabm(x, 2 * hidden, members, rate=0.1)  # two layers with dropout
"""


def for_text(table: TableSurvey) -> Starter:
    texts = {f"text{n + 1 if n else ''}": column for n, column in enumerate(table.free_text)}
    read = {column.key for column in table.free_text}
    table = replace(table, left_out={k: why for k, why in table.left_out.items() if k not in read})
    reading = reading_of(table, _inputs(table, texts))
    targets, parts = reading.targets, [f"read({name})" for name in texts]
    if table.features:
        sizes = sizes_for(table, reading)
        members = f"  members: {sizes.members}  # networks whose answers are averaged\n"
        nodes = _WITH_FEATURES.format(inputs=", ".join([*parts, inputs_of(table, sizes)]))
    else:
        members = ""
        nodes = f"  h: {parts[0] if len(parts) == 1 else 'concat([' + ', '.join(parts) + '])'}\n"
    last = ending(targets, table.request.class_weights, members=bool(table.features))
    minibatch = 32 if reading.rows < 20_000 else 128
    notes = [
        f"{column.title} is read as free text, up to {_MOST_TOKENS} subwords of each row."
        for column in table.free_text
    ]
    return Starter(
        purpose=purpose_of(reading, len(table.features) + len(texts)),
        notes=[*reading.notes, *notes, *notes_of(table, reading)],
        reader=reading.text,
        network=_NETWORK.format(members=members) + nodes + last,
        sgd=adamw(minibatch, min(epochs_for(2000, minibatch, reading.rows), 60), 0.003),
        search=COSINE_SEARCH,
        writing=writing(table, targets),
        new=new_file(table),
        objective=objective(targets),
    )


def _inputs(table: TableSurvey, texts: dict[str, TableColumn]) -> Inputs:
    """Texts differ in length, so where there are several, each has an axis of its own."""
    others = feature_streams(table) if table.features else Inputs({}, "")
    streams: dict[str, Any] = {}
    lines = ""
    for name, column in texts.items():
        size = _subwords(column)
        streams[name] = {"columns": [column.key], "tokenizer": "bpe", "shape": [size]}
        streams[name] |= {"lowercase": True, "max_length": _MOST_TOKENS, "sequence": name}
        lines += (
            f"  {name}:\n    columns: {listed([column.key])}\n"
            "    tokenizer: bpe  # subwords, learned from the training rows\n"
            f"    shape: [{size}]  # how many different ones\n"
            f"    lowercase: true\n    max_length: {_MOST_TOKENS}\n"
        )
        lines += f"    sequence: {name}\n" * (len(texts) > 1)
    return Inputs({**streams, **others.streams}, lines + others.text)


def _subwords(column: TableColumn) -> int:
    """The size of a vocabulary that has all the column's characters, and its commonest subwords."""
    characters = len(set().union(*column.values))
    wanted = sum(map(len, column.values)) // _CHARACTERS_FOR_A_SUBWORD
    return round(min(max(wanted, characters + 300), 16_000), -2)
