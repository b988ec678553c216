"""A pretrained model of text under a new head, for a table with a column of text."""

from dataclasses import replace

from expctl.core.errors import ExpctlError
from expctl.starters.experiment import Starter, listed
from expctl.starters.pretrained.base import SEARCH, Base, minibatch_for
from expctl.starters.request import StarterRequest
from expctl.starters.tables.columns import TableColumn
from expctl.starters.tables.experiment import inputs_of, notes_of, purpose_of
from expctl.starters.tables.reading import Inputs, feature_streams, new_file, reading_of
from expctl.starters.tables.sizes import sizes_for
from expctl.starters.tables.survey import NAME_IT, TableSurvey, survey_table
from expctl.starters.tables.targets import ending, objective, writing

_MOST_TOKENS = 512
_CHARACTERS_IN_A_TOKEN = 4


def for_texts(request: StarterRequest, base: Base) -> Starter:
    longest = min(base.texts.max_length or _MOST_TOKENS, _MOST_TOKENS)
    text = _text_column(table := survey_table(request))
    table = replace(
        table,
        features=[column for column in table.features if column.key != text.key],
        left_out={key: why for key, why in table.left_out.items() if key != text.key},
    )
    others = feature_streams(table) if table.features else Inputs({}, "")
    keys = f"columns: {listed([text.key])}\nmax_length: {longest}  # the rest of a text is cut\n"
    tried = {"tokens": {"columns": [text.key], "tokenizer": "word"}, **others.streams}
    reading = reading_of(table, Inputs(tried, base.tokens(keys) + others.text))
    head, new = f"dropout({base.conversion.blueprint.summary}, rate=0.1)", "z*"
    if table.features:
        rest = inputs_of(table, sizes_for(table, reading))
        head, new = f"concat([{head}, others])\n  others: relu(dense({rest}, 64))", "[z*, others.*]"
    targets = reading.targets
    tokens = min(_mean_length(text) / _CHARACTERS_IN_A_TOKEN, longest)
    read = f"{text.title} is read as text, up to {longest} subwords of each row."
    return Starter(
        purpose=purpose_of(reading, len(table.features) + 1),
        notes=[*reading.notes, read, *notes_of(table, reading), base.save()],
        reader=reading.text,
        network=base.network(
            f"  h: {head}\n" + ending(targets, request.class_weights, members=False)
        ),
        sgd=base.sgd(reading.rows, minibatch_for(tokens), new),
        blocks=base.start,
        search=SEARCH,
        writing=writing(table, targets),
        new=new_file(table),
        objective=objective(targets),
    )


def _text_column(table: TableSurvey) -> TableColumn:
    """Of free text if there is any, the column with the longest cells."""
    taken = {table.group, table.time, *(label.key for label in table.labels)}
    texts = [c for c in table.columns.values() if c.is_text and not c.dates and c.key not in taken]
    if not texts:
        raise ExpctlError(f"{table.request.data} has no column of text beside the label; {NAME_IT}")
    return max(table.free_text or texts, key=_mean_length)


def _mean_length(column: TableColumn) -> float:
    return sum(map(len, column.values)) / max(len(column.values), 1)
