"""The experiment that `expctl init` writes for tagged sentences, a word to a line."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from expctl.core.errors import ExpctlError
from expctl.data.formats.text.lines import TokenLayout
from expctl.starters.dry_read import DryRead, Findings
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


@dataclass(frozen=True)
class TaggedFile:
    """Tagged sentences, as the reader has found them."""

    request: StarterRequest
    layout: TokenLayout
    word_column: int
    column: int
    """That of the tags."""
    found: Findings

    @classmethod
    def of(cls, request: StarterRequest, words: Mapping[str, Any]) -> Self:
        """The label is the number of the tags' column. `words` are the keys of the other stream."""
        path, label = request.data, request.label
        if label is not None and not re.fullmatch(r"-?\d{1,3}", label):
            raise ExpctlError(f"--label is the tags' column, counted from 0, and not {label}")
        keys = {"format": "text", **request.keys}
        layout = TokenLayout.of(str(path), request.encoding)
        word_column = int(layout.numbered)
        column = int(label) if label is not None else _UPOS if layout.ud else -1
        streams = {
            "words": {"column": word_column, **words},
            "tags": {"column": column, "categorical": True},
        }
        found = DryRead({"train": path}, streams=streams, **keys).findings("tags")
        sentences, count, tags = found.records, found.samples, len(found.classes)
        if found.first_fault and found.skipped >= sentences:
            raise ExpctlError("{}, {}: {}".format(path, *found.first_fault))
        if sentences == 1 and count > 100:
            raise ExpctlError(f"{path} has no empty lines, which are what ends a sentence")
        require_records(path, sentences, "sentences")
        if not 2 <= tags <= count / 2 or column % layout.width == word_column:
            raise ExpctlError(
                f"column {column} of {path} has {tags:,} different values for {count:,} words, "
                "so these are not tags; give their column, counted from 0, with --label"
            )
        return cls(request, layout, word_column, column, found)

    def starter(self, streams: str, network: str, sgd: str) -> Starter:
        """`network` goes as far as the scores `z`."""
        request, found, layout = self.request, self.found, self.layout
        reader = reader_keys({"format": "text", **request.keys})
        reader += data_sets({"train": request.data}, request.experiment)
        tags = found.classes
        notes = [f"The tags, from column {self.column % layout.width}, are {list_of(tags)}."]
        if first := found.first_fault:
            notes += ["Sentences skipped: {}, first on {}: {}.".format(found.skipped, *first)]
            reader += f"max_errors: {found.skipped}  # faulty sentences, first on {first[0]}\n"
        elif found.skipped:
            notes += [f"Sentences skipped for their length: {found.skipped}."]
            reader += f"max_errors: {found.skipped}  # sentences that are too long\n"
        spans = _mark_spans(tags)
        score, call = ("span_f1", "span_f1(tags, z)") if spans else ("f1", "f1(tags, z)")
        meaning = "of whole entities" if spans else "the mean of each tag's"
        last = CLASSIFIER.format(labels="tags", metrics=f"err, {score}")
        purpose = f"Predicts one of {len(tags)} tags for each word"
        return Starter(
            purpose=f"{purpose}, from {found.records:,} sentences.",
            notes=notes,
            reader=reader + streams,
            network=f"{network}  {score}: {call}  # {meaning}\n{last}",
            writing=_WRITING,
            new="NEW.conllu" if layout.ud else "NEW.txt",
            sgd=sgd,
            objective="span_f1" if spans else "err",
        )


def for_sentences(request: StarterRequest) -> Starter:
    file = TaggedFile.of(request, {"min_count": 2})
    words = file.found.samples
    minibatch = 256 if words < 100_000 else 1024
    streams = _STREAMS.format(words=file.word_column, tags=file.column)
    return file.starter(
        streams, _NETWORK, adam(minibatch, epochs_for(1000, minibatch, words), 0.01)
    )


def _mark_spans(tags: Sequence[str]) -> bool:
    """Whether the tags are those of entities, such as B-PER, I-PER and O."""
    return all(re.fullmatch(r"O|<.*>|[BIESLU](-.+)?", tag) for tag in tags) and "O" in tags
