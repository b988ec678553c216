"""`expctl init`: write an experiment that trains on a file or a folder as it is."""

import shlex
from dataclasses import replace
from pathlib import Path

from expctl.cli.arguments import InitArguments
from expctl.config.bundled import BUNDLED_DATA
from expctl.core.errors import ExpctlError, NeedsReaderKey, Refusal
from expctl.core.files import YAML_SUFFIXES, write_file
from expctl.starters.dry_read import DryRead
from expctl.starters.kinds import starter_for
from expctl.starters.pretrained.base import base_files
from expctl.starters.request import READER_KEYS, ReaderKeys, StarterRequest


def main(arguments: InitArguments) -> int:
    if (arguments.data or "").endswith(YAML_SUFFIXES) and not arguments.output:
        arguments = replace(arguments, data=None, output=arguments.data)
    data, output = _paths(arguments)
    try:
        starter = starter_for(_request(arguments, data, output))
    except NeedsReaderKey as error:
        way = "--encoding NAME" if error.key == "encoding" else f"reader.{error.key}=..."
        raise Refusal.of("init", f"{error} (init takes it as {way})") from error
    except ExpctlError as error:
        raise Refusal.of("init", str(error)) from error
    typed = shlex.quote(str(output))
    write_file(output, starter.text(typed))
    print(f"Wrote {output}. {starter.purpose}")
    for note in starter.notes if arguments.data else ():
        print(f"  {note}")
    print(f"Run it with: expctl {typed}")
    return 0


def _paths(arguments: InitArguments) -> tuple[Path, Path]:
    """The data, and the experiment to write."""
    data = Path(arguments.data).expanduser() if arguments.data else BUNDLED_DATA / "digits.csv"
    name = data.resolve().name if data.is_dir() else Path(data.name.removesuffix(".gz")).stem
    default = f"{name if arguments.data else 'experiment'}.yaml"
    output = Path(arguments.output or default).expanduser()
    if not data.exists():
        raise Refusal.of(str(data), "there is no such file or folder")
    if output.suffix not in YAML_SUFFIXES:
        raise Refusal.of(str(output), "an experiment file's name ends in .yaml")
    for path in (output, *(base_files(output) if arguments.base else ())):
        if path.exists() and not arguments.force:
            raise Refusal.of(str(path), "exists; choose another with -o, or add --force")
    return data, output


def _sets_key(word: str) -> bool:
    return word.startswith("reader.") and "=" in word


def _request(arguments: InitArguments, data: Path, output: Path) -> StarterRequest:
    """A label may also be a word by itself."""
    words = [word for word in arguments.settings if not _sets_key(word)]
    return StarterRequest(
        data,
        output,
        labels=tuple(dict.fromkeys([*arguments.labels, *words])),
        task=arguments.task,
        keys=_reader_keys(arguments),
        group=arguments.group,
        time=arguments.time,
        forecast=arguments.forecast,
        class_weights=arguments.class_weights,
        base=arguments.base,
    )


def _reader_keys(arguments: InitArguments) -> ReaderKeys:
    """The keys that were typed, as the reader has validated them."""
    keys: dict[str, object] = {}
    for word in filter(_sets_key, arguments.settings):
        key, _, value = word.removeprefix("reader.").partition("=")
        if key not in READER_KEYS:
            raise ExpctlError(f"{word}: of the reader's keys it takes {', '.join(READER_KEYS)}")
        if key == "missing_values":
            keys[key] = [part.strip() for part in value.strip("[]").split(",")]
        elif key == "sheet" and value.isdecimal() and len(value) < 3:
            keys[key] = int(value)
        else:
            keys[key] = {"true": True, "false": False, "\\t": "\t"}.get(value, value)
    if arguments.encoding:
        keys["encoding"] = arguments.encoding
    reader = DryRead({}, **keys).reader
    return {key: getattr(reader, key) for key in keys}
