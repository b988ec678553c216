"""`write_word_and_class`: a vocabulary, with classes for `class_based_cross_entropy`."""

import logging
from dataclasses import dataclass
from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ResultFields
from expctl.core.errors import ExpctlError
from expctl.core.options import FilePath
from expctl.data.word_classes import classes_of, count_words, vocabulary
from expctl.data.writers.sinks import open_sink, writing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Vocabulary(ResultFields):
    """The size of a vocabulary, and the files that hold it."""

    words: int
    classes: int
    files: list[str]


class WriteWordAndClass(Action):
    """Count a text's words, keep the commonest, and sort them into classes by frequency."""

    input_path: FilePath
    """Text with a sentence on each line. `</s>` begins and ends each, written or not."""
    vocab_size: int = Field(ge=2)
    """The most words to keep, counting `</s>` and the `<unk>` that stands for the rest."""
    classes: NonNegativeInt = 0
    """How many classes. With 0 there is only the vocabulary, in sorted order."""
    cutoff: NonNegativeInt = 1
    """The vocabulary is no larger than the number of words that occur more often than this."""
    vocab_path: FilePath | None = None
    """Each word's index, count, text and class. Default: `${run_dir}/<command>.vocab.txt`."""
    word_to_class_path: FilePath | None = None
    """Each word's class. Default: `${run_dir}/<command>.word_to_class.txt`."""
    class_to_index_path: FilePath | None = None
    """Each class's first word. Default: `${run_dir}/<command>.class_to_index.txt`."""

    @model_validator(mode="after")
    def _enough_words(self) -> Self:
        if self.classes > self.vocab_size:
            raise ValueError(f"{self.classes} classes need a vocab_size of at least that")
        return self

    def declare(self, command: CommandSpec) -> Declaration:
        kinds = ["vocab", "word_to_class", "class_to_index"] if self.classes else ["vocab"]
        writes = {
            f"{kind}_path": getattr(self, f"{kind}_path") or command.default_path(f".{kind}.txt")
            for kind in kinds
        }
        return Declaration(model=False, reads={"input_path": self.input_path}, writes=writes)

    def check(self, preview: Preview) -> None:
        paths = preview.declared.writes
        for key in sorted({"word_to_class_path", "class_to_index_path"} - paths.keys()):
            if getattr(self, key):
                preview.warn(key, "is not written, because classes is 0")

    def run(self, job: Job) -> Vocabulary:
        encoding = job.source.reader.encoding
        counts = count_words(self.input_path, encoding)
        size = min(self.vocab_size, sum(count > self.cutoff for count in counts.values()))
        if size < (least := max(2, self.classes)):
            raise ExpctlError(
                f"{self.input_path} has {size} words that occur more than {self.cutoff} times, "
                f"but {least} are needed; lower cutoff or classes"
            )
        words = vocabulary(counts, size)
        if self.classes:
            classes = classes_of(list(words.values()), self.classes)
        else:
            words, classes = dict(sorted(words.items())), [0] * len(words)
        entries = enumerate(zip(words.items(), classes, strict=True))
        lines: dict[str, list[object]] = {
            "vocab_path": [f"     {i}\t     {n}\t{word}\t{c}" for i, ((word, n), c) in entries],
            "word_to_class_path": [*classes],
            "class_to_index_path": [
                i for i, c in enumerate(classes) if not i or c != classes[i - 1]
            ],
        }
        paths = job.declared.writes
        with writing() as stack:
            for key, path in paths.items():
                sink = open_sink(path, stack, encoding if key == "vocab_path" else "utf-8")
                sink("".join(f"{line}\n" for line in lines[key]))
        log.info("Wrote %d of %d words to %s", len(words), len(counts), paths["vocab_path"])
        return Vocabulary(len(words), self.classes, list(paths.values()))
