"""The experiment that `expctl init` writes for a table."""

from collections.abc import Iterator

from expctl.core.errors import ExpctlError
from expctl.core.wording import counted
from expctl.starters.experiment import Starter
from expctl.starters.tables.columns import title_of
from expctl.starters.tables.reading import Reading, feature_streams, new_file, reading_of
from expctl.starters.tables.sizes import Sizes, sizes_for
from expctl.starters.tables.survey import TableSurvey
from expctl.starters.tables.targets import ending, objective, watched, writing

_NETWORK = """\
vars:
  hidden: {hidden}
  members: {members}  # networks that share most weights, and whose answers are averaged
nodes:  # expressions, in any order
  x: {inputs}
  h: tabm(x, hidden, members, rate=0.1)  # two layers with dropout
"""

_SGD = """\
optimizer: adamw
learning_rate: {{peak: 0.006, warmup: 1, decay: cosine}}  # falls to 0 by the last epoch
weight_decay: 0.1
minibatch_size: {minibatch}
max_epochs: {epochs}
early_stopping: {{metric: {watched}, patience: {patience}}}  # keeps the best epoch on validation
"""

_SEARCH = """\
sgd.learning_rate.peak: {low: 0.0003, high: 0.03, log: true}
sgd.weight_decay: {low: 0.001, high: 1, log: true}
network.vars.hidden: [64, 128, 256]
"""

_MOST_EXPLAINED = 20


def for_table(table: TableSurvey) -> Starter:
    request = table.request
    if not table.features:
        flaws = list(table.left_out.items())[:_MOST_EXPLAINED]
        why = "".join(f"; not {title_of(column)}, for {flaw}" for column, flaw in flaws)
        labels = " and ".join(label.title for label in table.labels)
        raise ExpctlError(f"{request.data} has no column to predict {labels} from{why}")
    reading = reading_of(table, feature_streams(table))
    targets, sizes = reading.targets, sizes_for(table, reading)
    network = _NETWORK.format(**vars(sizes), inputs=inputs_of(table, sizes))
    return Starter(
        purpose=purpose_of(reading, len(table.features)),
        notes=[*reading.notes, *notes_of(table, reading)],
        reader=reading.text,
        network=network + ending(targets, request.class_weights, members=True),
        sgd=_SGD.format(**vars(sizes), watched=watched(targets)),
        search=_SEARCH,
        writing=writing(table, targets),
        new=new_file(table),
        objective=objective(targets),
    )


def purpose_of(reading: Reading, columns: int) -> str:
    what = ", and ".join(target.description for target in reading.targets)
    return f"Predicts {what}, from {counted(columns, 'column')} of {reading.rows:,} rows."


def inputs_of(table: TableSurvey, sizes: Sizes) -> str:
    if len(table.categories) == len(table.features):
        return "features"
    numbers = "clip(normalize(features), -5, 5)"
    if sizes.embedding > 1:
        numbers = f"flatten(number_embedding(features, {sizes.embedding}, bins={sizes.bins}))"
    return f"concat([{numbers}, categories])" if table.categories else numbers


def notes_of(table: TableSurvey, reading: Reading) -> Iterator[str]:
    for column, why in table.left_out.items():
        yield f"{title_of(column)} is left out: {why}."
    if table.request.class_weights:
        yield "Each class counts the same, so the probabilities of rare ones come out too high."
    elif any(target.has_rare_class for target in reading.targets):
        yield "Some class is rare; --class-weights finds more of it, but skews the probabilities."
