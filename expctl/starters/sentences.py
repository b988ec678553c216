"""The experiment that `expctl init` writes for tagged sentences, a word to a line."""

import re
from collections.abc import Sequence

from expctl.core.errors import ExpctlError
from expctl.data.formats.text.lines import TokenLayout
from expctl.starters.dry_read import DryRead
from expctl.starters.experiment import (
    CLASSIFIER,
    Starter,
    adam,
    data_sets,
    epochs_for,
    list_of,
    reader_keys,
    require_records,
)
from expctl.starters.request import StarterRequest

_UPOS = 3

_STREAMS = """\
streams:  # the network's inputs; columns count from 0, and -1 is the last
  words: {{column: {words}, min_count: 2}}  # rarer words are <unk>
  tags: {{column: {tags}, categorical: true}}
"""

_NETWORK = """\
vars:
  hidden: 64
nodes:  # expressions, in any order
  e: embedding(words, 64)
  h: concat([lstm(e, hidden), lstm(e, hidden, reverse=true)])
  z: dense(dropout(h, rate=0.3), tags.dim)
"""

_WRITING = """\
output_nodes: [words, prediction]
format: {type: category}
"""


def for_sentences(request: StarterRequest) -> Starter:
    """The label is the number of the tags' column."""
    path, label = request.data, request.label
    if label is not None and not re.fullmatch(r"-?\d{1,3}", label):
        raise ExpctlError(f"--label is the tags' column, counted from 0, and not {label}")
    keys = {"format": "text", **request.keys}
    layout = TokenLayout.of(str(path), request.encoding)
    word_column = int(layout.numbered)
    column = int(label) if label is not None else _UPOS if layout.ud else -1
    streams = {
        "words": {"column": word_column, "min_count": 2},
        "tags": {"column": column, "categorical": True},
    }
    found = DryRead({"train": path}, streams=streams, **keys).findings("tags")
    sentences, words, tags = found.records, found.samples, len(found.classes)
    if found.first_fault and found.skipped >= sentences:
        raise ExpctlError("{}, {}: {}".format(path, *found.first_fault))
    if sentences == 1 and words > 100:
        raise ExpctlError(f"{path} has no empty lines, which are what ends a sentence")
    require_records(path, sentences, "sentences")
    if not 2 <= tags <= words / 2 or column % layout.width == word_column:
        raise ExpctlError(
            f"column {column} of {path} has {tags:,} different values for {words:,} words, "
            "so these are not tags; give their column, counted from 0, with --label"
        )
    reader = reader_keys(keys) + data_sets({"train": path}, request.experiment)
    notes = [f"The tags, from column {column % layout.width}, are {list_of(found.classes)}."]
    if first := found.first_fault:
        notes += ["Sentences skipped: {}, first on {}: {}.".format(found.skipped, *first)]
        reader += f"max_errors: {found.skipped}  # faulty sentences, first on {first[0]}\n"
    spans = _mark_spans(found.classes)
    score, call = ("span_f1", "span_f1(tags, z)") if spans else ("f1", "f1(tags, z)")
    meaning = "of whole entities" if spans else "the mean of each tag's"
    last = CLASSIFIER.format(labels="tags", metrics=f"err, {score}")
    minibatch = 256 if words < 100_000 else 1024
    return Starter(
        purpose=f"Predicts one of {tags} tags for each word, from {sentences:,} sentences.",
        notes=notes,
        reader=reader + _STREAMS.format(words=word_column, tags=column),
        network=f"{_NETWORK}  {score}: {call}  # {meaning}\n{last}",
        writing=_WRITING,
        new="NEW.conllu" if layout.ud else "NEW.txt",
        sgd=adam(minibatch, epochs_for(1000, minibatch, words), 0.01),
        objective="span_f1" if spans else "err",
    )


def _mark_spans(tags: Sequence[str]) -> bool:
    """Whether the tags are those of entities, such as B-PER, I-PER and O."""
    return all(re.fullmatch(r"O|<.*>|[BIESLU](-.+)?", tag) for tag in tags) and "O" in tags
