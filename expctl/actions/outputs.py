"""Where actions put what they make, which is never over what they read unless they are told to."""

from pathlib import Path

from expctl.actions.base import Command
from expctl.actions.preview import Preview


def default_path(command: Command, suffix: str = "") -> str:
    """`${run_dir}/<command><suffix>`."""
    return str(Path(command.settings.run_dir or ".", command.name + suffix))


def declare_output(preview: Preview, key: str, path: str, *inputs: str | None) -> None:
    """`preview.writes`, for a file that must not replace the model or one of `inputs`."""
    for other in filter(None, (preview.command.model_path, *inputs)):
        if Path(other).resolve() == Path(path).resolve():
            preview.problem(key, f"this would overwrite {other}; choose another path")
    preview.writes(key, path)


def data_files(preview: Preview, data_set: str) -> list[str]:
    """The files of a data set, or of the one that it is held out from."""
    files = preview.command.reader.files
    location = files.get(data_set) or files.get("train") or {}
    return [location] if isinstance(location, str) else list(location.values())
