"""`--help`: the command line, or the keys of one section or action."""

import inspect
import shutil
import textwrap
from collections.abc import Iterable
from dataclasses import replace

from hydra.core.object_type import ObjectType

from expctl.actions import ACTIONS, ALIASES
from expctl.cli.arguments import SUBCOMMANDS, RunArguments
from expctl.cli.request import read_request
from expctl.config.compose import Composer
from expctl.config.key_docs import KeyDoc, key_docs, summary
from expctl.config.schema import Experiment
from expctl.core.errors import Refusal, suggestion
from expctl.graph.functions import find_function, function_names

_EXAMPLES = """\
  expctl                                   train and test the bundled experiment
  expctl sgd=adam sgd.max_epochs=5         with another optimiser, for five epochs
  expctl init iris.csv --label species     write iris.yaml, to train on a table
  expctl lab/atis.yaml command=train:test  your own file, from any folder
  expctl -m sgd.learning_rate=0.3,0.1 seed=1,2,3   six trials, ranked
  mpiexec -n 4 expctl lab/atis.yaml        on four ranks; or add ranks=4"""

_TOPICS = """\
  expctl --help keys       the top-level keys
  expctl --help sgd        those of a section: reader, network, sgd or sweep
  expctl --help write      those of an action
  expctl --help lstm       the arguments of a function"""

_HYDRA_KEYS = """\
Hydra composes the config. These of its own keys and groups apply:
  hydra.run.dir, hydra.sweep.dir   the same as run_dir
  hydra.job.name                   the same as name
  hydra.mode=MULTIRUN              the same as -m
  hydra.sweeper.params             the same as sweep.params
  hydra.searchpath                 more folders of groups; only on the command line
  hydra.launcher.*                 the launcher's keys; a file can set only its resources
  hydra/launcher                   what runs a sweep's trials: """


def print_help(arguments: RunArguments) -> None:
    topics = [word for word in arguments.words if "=" not in word and not word.endswith("ml")]
    arguments = replace(arguments, words=[word for word in arguments.words if word not in topics])
    if arguments.hydra_help:
        print(_HYDRA_KEYS + ", ".join(read_request(arguments).composer.options("hydra/launcher")))
    elif topics:
        print("\n\n".join(map(_topic, topics)))
    else:
        print(RunArguments.parser().format_help())
        parts = {
            "examples": _EXAMPLES,
            "subcommands": _columns((name, c.summary) for name, c in SUBCOMMANDS.items()),
            "groups (group=option)": _columns(_groups(read_request(arguments).composer)),
            "actions (command=[a,b])": _wrapped(", ".join(ACTIONS), "  ", "  "),
            "keys (key=value, at any depth)": _TOPICS,
        }
        print("\n\n".join(f"{title}:\n{text}" for title, text in parts.items()))


def _groups(composer: Composer) -> list[tuple[str, str]]:
    names = composer.repository.get_group_options("", ObjectType.GROUP)
    options = {name: composer.options(name) for name in names if name != "hydra"}
    return [(name, ", ".join(listed)) for name, listed in options.items() if listed]


def _topic(topic: str) -> str:
    if topic == "keys":
        return _keys(key_docs(Experiment, deep=False))
    if (name := ALIASES.get(topic, topic)) in ACTIONS:
        return f"{name}: {summary(ACTIONS[name])}\n\n{_keys(key_docs(ACTIONS[name], f'{name}.'))}"
    docs = list(key_docs(Experiment))
    if within := [doc for doc in docs if f"{doc.key}.".startswith(f"{topic}.")]:
        return _keys(within)
    if function := find_function(topic):
        return f"{function.usage}\n\n{inspect.getdoc(function.body)}"
    hint = suggestion(topic, ["keys", *ACTIONS, *(doc.key for doc in docs), *function_names()])
    raise Refusal.of("--help", f"{topic} is not a key, an action or a function{hint}")


def _keys(docs: Iterable[KeyDoc]) -> str:
    lines = []
    for key, values, default, meaning in docs:
        note = default if default in ("", "required") else f"default {default}"
        lines.append(f"{key}  ({'; '.join(filter(None, (values, note)))})")
        lines.append(_wrapped(meaning, "    ", "    "))
    return "\n".join(lines)


def _columns(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(_wrapped(text, f"  {name:<11} ", " " * 14) for name, text in rows)


def _wrapped(text: str, first: str, others: str) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(text, width, initial_indent=first, subsequent_indent=others)
