"""`expctl generate MODEL PROMPT`: a language model's continuation, with no experiment."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import Field

from expctl import backends
from expctl.backends.advice import explained_errors
from expctl.cli.arguments import GenerateArguments
from expctl.cli.named_model import named_model
from expctl.config.literals import interpreted
from expctl.config.overrides import parse_override
from expctl.config.validation import validated
from expctl.core.errors import Refusal
from expctl.core.progress import Show, printable, showing_text
from expctl.evaluation.generation.generator import Generator
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.results import spelled, write_results
from expctl.evaluation.generation.task import Task
from expctl.parallel.communicator import Communicator
from expctl.predicting import load_for_predicting
from expctl.runs.display.log import native_output_dropped

log = logging.getLogger(__name__)


class _Keys(GenerateOptions):
    """The keys of the action, and the seed that a run would give it."""

    seed: int = Field(default=1, ge=0, lt=2**63)


def main(arguments: GenerateArguments) -> int:
    path, keys = named_model(arguments.model), _keys(arguments.words)
    model, settings = load_for_predicting(path)
    task = Task.of(model)
    if task.given:
        advice = "run its experiment with command=generate, which reads them"
        raise Refusal.of(arguments.model, f"the model needs {', '.join(task.given)}; {advice}")
    if keys.output_path and path.resolve() == Path(keys.output_path).resolve():
        raise Refusal.of("output_path", f"would replace {path}")
    task.check(keys)
    task.end(keys)
    prompt = task.typed(task.prompt(keys))
    for doubt in task.doubts(keys):
        log.warning("%s: %s", doubt.key, doubt.message)
    with native_output_dropped():
        backends.start(settings, Communicator())
    with explained_errors(), showing_text(_growing) if sys.stdout.isatty() else nullcontext():
        results = spelled(task, Generator(task, settings.precision).generate(keys, None, keys.seed))
    if keys.output_path:
        write_results(keys.output_path, results)
    else:
        texts = (task.spelling.text([*prompt, *each.tokens]) for each in results)
        print(*map(printable, texts), sep="\n\n")
    return 0


def _keys(words: Sequence[str]) -> _Keys:
    """A first word that sets no key is the prompt, just as it was typed."""
    written: dict[str, Any] = {}
    prompt = {}
    for place, word in enumerate(words):
        short = word.removeprefix("generate.")
        key, equals, _ = short.partition("=")
        if not place and not (equals and (key in _Keys.model_fields or short != word)):
            prompt = {"prompt": word}
        elif equals:
            written[key] = parse_override(short).value
        else:
            raise Refusal.of(word, "is no KEY=VALUE; put the whole prompt in quotes, and first")
    return validated(_Keys, interpreted(written) | prompt)


@contextmanager
def _growing() -> Iterator[Show]:
    from rich.live import Live
    from rich.text import Text

    spells: list[Callable[[], str]] = [str]

    def show(spell: Callable[[], str]) -> None:
        spells[0] = spell

    with Live(get_renderable=lambda: Text(printable(spells[0]())), transient=True):
        yield show
