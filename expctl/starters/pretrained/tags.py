"""A pretrained model of text that tags each word by the first of its subwords."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from expctl.starters.experiment import Starter
from expctl.starters.pretrained.base import SEARCH, Base, minibatch_for
from expctl.starters.request import StarterRequest
from expctl.starters.sentences import TaggedFile

_SUBWORDS_IN_A_WORD = 1.5

_STREAMS = """\
streams:  # the network's inputs; columns count from 0, and -1 is the last
  words: {{column: {words}}}
  tags: {{column: {tags}, categorical: true}}
{tokens}\
  starts:  # 1 at the first subword of each word
    tokenizer: {tokenizer}
    column: {words}
    sequence: subwords
    word_starts: true
"""

_HEAD = """\
  firsts: sequence_gather(hidden, starts)
  h: sequence_scatter(firsts, broadcast_as(1, words))  # the same, as the steps of `words`
  z: dense(dropout(h, rate=0.1), tags.dim)
"""


def for_tags(request: StarterRequest, base: Base) -> Starter:
    texts = base.texts
    with TemporaryDirectory() as scratch:  # Sentences that are too long count as faulty.
        (tokenizer := Path(scratch, "tokenizer.json")).write_bytes(str(texts.tokenizer).encode())
        subwords = {"tokenizer": str(tokenizer), "max_length": texts.max_length}
        file = TaggedFile.of(request, {**subwords, "sequence": "subwords"})
    keys = f"column: {file.word_column}\nsequence: subwords\nmax_length: {texts.max_length}\n"
    streams = _STREAMS.format(
        words=file.word_column, tags=file.column, tokens=base.tokens(keys), tokenizer=base.tokenizer
    )
    found = file.found
    minibatch = minibatch_for(_SUBWORDS_IN_A_WORD * found.samples / found.records)
    sgd = base.sgd(found.records, minibatch)
    starter = file.starter(streams, base.network(_HEAD), sgd)
    return replace(starter, notes=[*starter.notes, base.save()], blocks=base.start, search=SEARCH)
