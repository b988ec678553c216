"""A text file as one run of tokens, which is cut into blocks.

The file is parsed into passages, and those are what a split divides: a tokenizer that is learned
from `train` cannot yet say where its tokens lie. A passage of words or characters is one block.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from expctl.core.errors import MalformedData
from expctl.core.progress import Advance
from expctl.data.batching.view import View
from expctl.data.blocks import BLOCK_BYTES
from expctl.data.columns import Column, spans
from expctl.data.encoders.tokens.learned import WORD_OR_LINE_END
from expctl.data.labels import NO_LABEL
from expctl.data.opening import LONGEST_LINE, open_text, undecodable

_SUBWORD = 4
"""About how many characters one has."""


def _patterns(tokenizer: str, block: int) -> tuple[str, str]:
    """A passage, and an ending of the file that is too short to be another."""
    if tokenizer == "char":
        return f".{{{block}}}", ".?"
    if tokenizer == "word":
        token = rf"[^\S\n]*+(?:{WORD_OR_LINE_END})"
        return f"(?:{token}){{{block}}}", rf"(?:{token})?[^\S\n]*"
    # No subword goes on from a letter to the white space after it, nor to a full-width stop.
    size = _SUBWORD * block
    return rf".{{{size},{size + 4096}}}?(?<=\w)(?=[\s，。])|.{{{size + 4096}}}", r".{0,32}"


def passages(
    path: str, encoding: str, tokenizer: str, block: int, advance: Advance
) -> Iterator[tuple[int, str]]:
    """Each passage after its first line's number. Every line end is a line feed."""
    whole, short = (re.compile(pattern, re.DOTALL) for pattern in _patterns(tokenizer, block))
    line, last, text = 1, "", ""
    with open_text(path, advance, encoding, by_lines=False) as file:
        while more := file.read(BLOCK_BYTES):
            text, at = text + more, 0
            if (zero := text.find("\0")) >= 0:
                raise undecodable(path, line + (last + text[:zero]).count("\n"), encoding)
            while (found := whole.match(text, at)) and found.end() < len(text):
                if last:
                    yield line, last
                line, last, at = line + last.count("\n"), found[0], found.end()
            if len(text := text[at:]) > LONGEST_LINE:
                raise MalformedData(
                    f"{path}, line {line}: a block is over {LONGEST_LINE >> 20} MiB of text"
                )
    for passage in [last + text] if short.fullmatch(text) else [last, text]:
        if passage:
            yield line, passage
        line += passage.count("\n")


def in_blocks(view: View, block: int, shifted: bool, followers: Collection[str], path: str) -> View:
    """Each run of adjacent passages, cut into records. Its last one may be short.

    If `shifted`, the file's last token is only a target, and the `followers` are one token on.
    """
    tokens = next(iter(view.columns.values()))
    assert tokens.offsets is not None
    total, own = len(tokens.rows) - shifted, view.numbers(np.arange(len(view)))
    breaks = np.flatnonzero(np.diff(own) > 1)
    starts = tokens.offsets[own[np.append(0, breaks + 1)]].clip(max=total)
    ends = tokens.offsets[own[np.append(breaks, -1)] + 1].clip(max=total)
    ends -= shifted & (tokens.dense().take(ends, mode="clip") == NO_LABEL)  # a malformed target
    counts = -((starts - ends) // block)
    if total < 1 or not counts.any():
        raise MalformedData(f"{path} has too few tokens to give every data set a record")
    cuts = np.repeat(starts, counts) + block * spans(np.zeros_like(counts), counts)[0]
    offsets = np.unique(np.concatenate([[0, total], cuts, ends]))
    columns = {
        name: Column(column.dense()[name in followers :][:total], offsets)
        for name, column in view.columns.items()
    }
    return replace(view, columns=columns, records=np.searchsorted(offsets, cuts))
