"""Generated sequences as users get them, and their files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from expctl.data.writers.sinks import open_sink, write_in_pieces, writing
from expctl.evaluation.generation.search import Found
from expctl.evaluation.generation.task import Task

_ON_ONE_LINE = str.maketrans({"\n": r"\n", "\r": r"\r"})


@dataclass(frozen=True)
class Generated:
    """One result, without its prompt and its end."""

    tokens: list[int]
    text: str
    log_probability: float
    """Natural, of the tokens and the end, by the model's own scores."""


def spelled(task: Task, found: Iterable[Found]) -> list[Generated]:
    def one(each: Found) -> Generated:
        tokens = each.tokens if task.is_free else task.bare(each.tokens)
        return Generated(tokens, task.spelling.text(tokens), each.log_probability)

    return [one(each) for each in found]


def write_results(path: str, results: Sequence[Generated]) -> None:
    """A line for each: JSON in a `.jsonl` file, and otherwise the text."""
    if Path(path).suffix.lower() == ".jsonl":
        lines = (json.dumps(asdict(each), ensure_ascii=False) for each in results)
    else:
        lines = (each.text.translate(_ON_ONE_LINE) for each in results)
    with writing() as stack:
        write_in_pieces(open_sink(path, stack), (f"{line}\n" for line in lines))
