"""The experiment that `expctl init` writes for a plain text: a model of its next character."""

from collections import Counter
from itertools import islice
from pathlib import Path

from expctl.core.errors import ExpctlError
from expctl.data.batching.order import Order
from expctl.data.formats.table.delimited.dialect import CSV_SEPARATORS, SPACES, long_cells, records
from expctl.data.opening import open_text
from expctl.starters.dry_read import DryRead
from expctl.starters.experiment import (
    AS_CLASS,
    CLASSIFIER,
    COSINE_SEARCH,
    HOLDOUT,
    Starter,
    data_sets,
    reader_keys,
    scalar,
)
from expctl.starters.request import StarterRequest

_FEWEST_CHARACTERS = 200
_GLANCE = 1000
_LONGEST_BLOCK, _MINIBATCH = 64, 16
_MOST_HELD_OUT = 100_000
"""Characters for validation, and as many for the test."""
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 20, 100, 1500
_PROMPT_WORDS = 3

_STREAMS = """\
split: {{time: true}}  # the end of the text is held out
streams:  # the network's inputs
  tokens: {{tokenizer: char, block: {block}}}  # so many at a time; bpe would learn subwords
  next: {{next_of: tokens}}
"""

_NETWORK = """\
vars:
  hidden: {hidden}
  layers: 2
macros:
  block(x):  # of a transformer, in which a token sees only those before it
    nodes:
      seen: rms_norm(x)
      mixed: x + attention(seen, seen, heads=4, causal=true, rotary=true)
      wide: gelu(dense(rms_norm(mixed), 4 * hidden))
    output: mixed + dropout(dense(wide, hidden), rate=0.1)
nodes:  # expressions, in any order
  h: repeat(block, layers, embedding(tokens, hidden, init='normal'))
  z: dense(rms_norm(h), next.dim)
  perplexity: perplexity(next, z)
"""

_SGD = """\
optimizer: adamw
learning_rate: {{peak: 0.005, warmup_steps: {warmup}, decay: cosine}}
weight_decay: 0.1
clip_by: global_norm
clip_threshold: 1
minibatch_records: {minibatch}
max_steps: {steps}  # with more steps, `hidden` and `layers`, a long text gives a better model
validate_every: {epoch}
early_stopping: {{patience: 3}}  # ends with the best epoch on the validation data
"""


def is_prose(path: Path, encoding: str) -> bool:
    """Whether a file's first lines are mostly letters, and no separator makes columns of them."""
    with open_text(str(path), None, encoding) as file:
        lines = [line for line in islice(file, _GLANCE) if line.strip()]
    signs = "".join("".join(lines).split())
    if len(signs) < _FEWEST_CHARACTERS or 2 * sum(map(str.isalpha, signs)) <= len(signs):
        return False
    return len(lines) < 3 or not any(_has_columns(lines, mark) for mark in CSV_SEPARATORS + SPACES)


def _has_columns(lines: list[str], separator: str) -> bool:
    """Comments, as between tagged sentences, do not count."""
    rows = [line for line in lines if not line.startswith("# ")]
    for quotes in (False, True):
        with long_cells():
            widths = Counter(len(cells) for _, cells in records(rows, separator, quotes))
        if any(width > 1 and count > 0.8 * widths.total() for width, count in widths.items()):
            return True
    return False


def sampling(request: StarterRequest, block: int, length: int) -> str:
    """The block of `generate`, which adds so many tokens to the file's first words."""
    with open_text(str(request.data), None, request.encoding) as file:
        words = next((line.split() for line in file if line.strip()), [])
    prompt = scalar(" ".join(words[:_PROMPT_WORDS])[:block])
    return f"generate: {{prompt: {prompt}, method: sample, max_length: {length}}}\n\n"


def for_language_model(request: StarterRequest) -> Starter:
    request.refuse_table_flags()
    if request.labels:
        raise ExpctlError("a language model predicts the text itself, so give no --label")
    path, keys = request.data, {"format": "text", **request.keys}
    streams = {"tokens": {"tokenizer": "char", "block": _LONGEST_BLOCK}}
    dry = DryRead({"train": path}, streams=streams, **keys)
    count = Order(dry.open("train", dry.describe("train", streams))).pass_samples
    if count < _FEWEST_CHARACTERS:
        raise ExpctlError(
            f"{path} has {count} characters, and at least {_FEWEST_CHARACTERS} are needed"
        )
    block = min(_LONGEST_BLOCK, count // 20)
    share = min(HOLDOUT, max(round(_MOST_HELD_OUT / count, 2), 0.01))
    wanted = _PASSES * count // (_MINIBATCH * _LONGEST_BLOCK)
    steps = round(min(max(wanted, _FEWEST_STEPS), _MOST_STEPS), -2)
    guessed = "It is read as running text; if it is a table, name a column with --label."
    return Starter(
        purpose=f"Predicts the next character of a text, from {count:,} characters.",
        notes=[guessed] * (request.task is None),
        reader=reader_keys(keys)
        + data_sets({"train": path}, request.experiment, share)
        + _STREAMS.format(block=block),
        network=_NETWORK.format(hidden=64 if count < 100_000 else 128)
        + CLASSIFIER.format(labels="next", metrics="err, perplexity"),
        writing="output_nodes: [tokens, prediction]\n" + AS_CLASS,
        new="NEW.txt",
        sgd=_SGD.format(warmup=steps // 20, minibatch=_MINIBATCH, steps=steps, epoch=steps // 10),
        search=COSINE_SEARCH,
        objective="perplexity",
        blocks=sampling(request, block, 200),
        commands=("train", "test", "generate"),
    )
