"""A pretrained language model, trained further on a plain text."""

from expctl.core.errors import ExpctlError
from expctl.data.encoders.tokens.pretrained import compiled
from expctl.data.opening import open_text
from expctl.starters.experiment import AS_CLASS, HOLDOUT, Starter, data_sets, reader_keys
from expctl.starters.language_model import sampling
from expctl.starters.pretrained.base import SEARCH, Base
from expctl.starters.request import StarterRequest

_GLANCE = 1 << 16
_FEWEST_TOKENS, _MOST_HELD_OUT = 100, 20_000
_LONGEST_BLOCK, _MINIBATCH = 256, 4
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 3, 20, 1000

_SCORES = """\
  ce: cross_entropy_with_softmax(next, logits)
  err: classification_error(next, logits)
  perplexity: perplexity(next, logits)
criterion: ce  # what training minimises
metrics: [err, perplexity]
outputs: [logits]
"""

_SGD = """\
optimizer: adamw
learning_rate: {{peak: {rate}, warmup_steps: {warmup}, decay: linear}}  # low, to keep what is known
clip_by: global_norm
clip_threshold: 1
minibatch_records: {minibatch}
max_steps: {steps}
validate_every: {epoch}
early_stopping: {{patience: 3}}  # ends with the best epoch on the validation data
"""


def for_language(request: StarterRequest, base: Base) -> Starter:
    request.refuse_table_flags()
    texts, conversion, path = base.texts, base.conversion, request.data
    if request.labels:
        raise ExpctlError("a language model predicts the text itself, so give no --label")
    if conversion.blueprint.task != "next token":
        raise ExpctlError(
            f"{base.name} does not predict the next token, as a model of running text must; "
            "if the file is a table, name a column with --label"
        )
    with open_text(str(path), None, request.encoding) as file:
        opening = file.read(_GLANCE)
        characters = len(opening) + sum(map(len, file))
    glanced = len(compiled(texts.tokenizer).encode([opening])[0])
    if (count := glanced * characters // max(len(opening), 1)) < _FEWEST_TOKENS:
        raise ExpctlError(f"{path} has {count} tokens, and at least {_FEWEST_TOKENS} are needed")
    block = min(_LONGEST_BLOCK, texts.max_length or _LONGEST_BLOCK, count // 20)
    share = min(HOLDOUT, max(round(_MOST_HELD_OUT / count, 3), 0.001))
    steps = round(min(max(_PASSES * count // (_MINIBATCH * block), _FEWEST_STEPS), _MOST_STEPS), -1)
    return Starter(
        purpose=f"Predicts the next token of a text, from {characters:,} characters.",
        notes=[base.save()],
        reader=reader_keys({"format": "text", **request.keys})
        + data_sets({"train": path}, request.experiment, share)
        + "split: {time: true}  # the end of the text is held out\n"
        + "streams:  # the network's inputs\n"
        + base.tokens(f"block: {block}  # so many at a time\n")
        + "  next: {next_of: tokens}\n",
        network=conversion.network(conversion.head_nodes + _SCORES),
        sgd=_SGD.format(
            rate=base.rate, warmup=steps // 10, minibatch=_MINIBATCH, steps=steps, epoch=steps // 5
        ),
        blocks=base.start + sampling(request, block, 64),
        search=SEARCH,
        writing="output_nodes: [tokens, logits]\n" + AS_CLASS,
        new="NEW.txt",
        objective="perplexity",
        commands=("train", "test", "generate"),
    )
