"""The experiment that `expctl init` writes for tagged sentences, a word to a line."""

import re
from pathlib import Path

from expctl.cli.starter import CLASSIFIER, Starter, data_sets, epochs_for, require_records
from expctl.core.errors import ExpctlError
from expctl.data.formats.text_lines import conll_sentences
from expctl.data.labels import plain
from expctl.data.opening import open_text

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


def for_sentences(path: Path, experiment: Path, label: str | None) -> Starter:
    """`label` is the number of the tags' column."""
    if label is not None and not re.fullmatch(r"-?\d{1,3}", label):
        raise ExpctlError(f"--label is the tags' column, counted from 0, and not {label}")
    is_ud = path.name.lower().removesuffix(".gz").endswith(".conllu")
    word_column, usual = (1, 3) if is_ud else (0, -1)
    column = usual if label is None else int(label)
    sentences, words, tags, faults = _count(path, word_column, column, is_ud)
    if faults and len(faults) >= sentences:
        raise ExpctlError("{}, line {}: {}".format(path, *faults[0]))
    if sentences == 1 and words > 100:
        raise ExpctlError(f"{path} has no empty lines, which are what ends a sentence")
    require_records(path, sentences, "sentences")
    if not 2 <= tags <= words / 2 or column == word_column:
        raise ExpctlError(
            f"column {column} of {path} has {tags:,} different values for {words:,} words, "
            "so these are not tags; give their column, counted from 0, with --label"
        )
    reader, notes = "format: text\n" + data_sets({"train": path}, experiment), []
    if faults:
        notes += ["Sentences skipped: {}, first on line {}: {}.".format(len(faults), *faults[0])]
        reader += f"max_errors: {len(faults)}  # faulty sentences, first on line {faults[0][0]}\n"
    minibatch = 256 if words < 100_000 else 1024
    return Starter(
        purpose=f"Predicts one of {tags} tags for each word, from {sentences:,} sentences.",
        notes=notes,
        reader=reader + _STREAMS.format(words=word_column, tags=column),
        network=_NETWORK + CLASSIFIER.format(labels="tags"),
        writing=_WRITING,
        new="NEW.conllu" if is_ud else "NEW.txt",
        minibatch=minibatch,
        epochs=epochs_for(1000, minibatch, words),
        rate=0.01,
    )


def _count(
    path: Path, word_column: int, column: int, is_ud: bool
) -> tuple[int, int, int, list[tuple[int, str]]]:
    """Of sound sentences, their words and different tags; and each other's line and fault."""
    sentences, words, tags, faults = 0, 0, set(), []
    with open_text(str(path)) as file:
        for sentence in conll_sentences(file, [word_column, column], is_ud):
            if sentence.fault:
                faults.append(sentence.fault)
            else:
                sentences += 1
                words += len(sentence.columns[column])
                tags.update(sentence.columns[column])
    return sentences, words, len(set(map(plain, tags))), faults
