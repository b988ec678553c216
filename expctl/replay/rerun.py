"""A run's plan again, with all that it writes sent to a new folder."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from expctl.config.tree import Config, KeyPath
from expctl.core.errors import Problem, Refusal
from expctl.plan.plan import Plan, choose_run_dir, make_plan, resolved_config
from expctl.replay.origin import as_placed, at_origin, names_path, near, stored_config
from expctl.replay.plugins import recorded_plugins, require_plugins
from expctl.runs.records.stored import StoredRun
from expctl.training.checkpoints.model_files import epoch_files, split_epoch


def rerun_folder(run: StoredRun, overrides: Sequence[str]) -> Path:
    """The `run_dir` among the overrides, or else a new folder under `outputs/`."""
    given = [text.removeprefix("run_dir=") for text in overrides if text.startswith("run_dir=")]
    config = {"name": run.name, "run_dir": given[-1] if given else None}
    folder = Path(choose_run_dir(config, "."))
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise Refusal.of("run_dir", f"{folder} is not empty; a rerun needs a new folder")
    return folder.resolve()


@contextmanager
def rerunning(run: StoredRun, folder: Path, overrides: Sequence[str] = ()) -> Iterator[Plan]:
    """The plan to run within the block, which can change no file outside of `folder`."""
    require_plugins(recorded_plugins(run))
    config = stored_config(run, overrides)
    config.pop("run_dir", None)
    old, home = run.folder.resolve(), Path.cwd()
    afresh = {**config, "make_mode": False}
    with at_origin(run, lambda place: make_plan(afresh, place, old, to_run=False)) as original:
        relocation = _Relocation(original, folder)
        try:
            relocation.copy_inputs()
            plan = make_plan(relocation.applied_to(config), original.config_dir, near(folder, home))
            _refuse_strays(plan, folder)
            yield as_placed(plan, run, overrides)
        except Refusal:
            shutil.rmtree(folder, ignore_errors=True)
            raise


class _Relocation:
    """Where each file that a plan writes goes instead: to `outputs/<n>/` for its nth folder."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._folder = folder
        self._written = {Path(path).resolve() for path in _written(plan).values()}
        self._parents: dict[Path, int] = {}

    def applied_to(self, config: Config) -> Config:
        """The config with each path changed that names an output, for reading or writing."""
        was = resolved_config({**config, "run_dir": str(self._plan.run_dir)}, self._plan.config_dir)
        changed: Config = self._changed(config, was, ())
        return changed

    def _changed(self, value: Any, resolved: Any, key: KeyPath) -> Any:
        if isinstance(resolved, dict | list):
            inner = value if isinstance(value, dict | list) else resolved
            steps = list(inner) if isinstance(inner, dict) else range(len(inner))
            parts = {s: self._changed(inner[s], resolved[s], (*key, str(s))) for s in steps}
            new = parts if isinstance(inner, dict) else list(parts.values())
            return value if new == inner else new
        if isinstance(resolved, str) and resolved != "-" and names_path(key):
            target = self._target(Path(resolved).expanduser().resolve())
            return value if target is None else f"${{run_dir}}/{target}"
        return value

    def _target(self, path: Path) -> Path | None:
        """A file's path within the new folder; None for one that is only read, and stays."""
        if path.is_relative_to(self._plan.run_dir):
            return path.relative_to(self._plan.run_dir)
        model, _ = split_epoch(path) or (path, 0)
        # `write` makes `<output_path>.<node>`.
        named = (
            f"{one}.".startswith(f"{path}.") or str(path).startswith(f"{one}.")
            for one in self._written
        )
        if model not in self._written and (path.is_dir() or not any(named)):
            return None
        number = self._parents.setdefault(path.parent, len(self._parents) + 1)
        return Path("outputs", str(number), path.name)

    def copy_inputs(self) -> None:
        """Copy what the run read from its own folder, or read and then replaced."""
        for read in self._plan.reads.values():
            path = Path(read).resolve()
            for source in (path, *epoch_files(path)):
                if (target := self._target(source)) is not None:
                    (self._folder / target).parent.mkdir(parents=True, exist_ok=True)
                    copy = shutil.copytree if source.is_dir() else shutil.copyfile
                    if not (self._folder / target).exists():
                        copy(source, self._folder / target)


def _written(plan: Plan) -> dict[str, str]:
    own = {"stderr": plan.settings.stderr, "done_file": plan.settings.done_file}
    return {key: path for key, path in {**plan.writes, **own}.items() if path and path != "-"}


def _refuse_strays(plan: Plan, folder: Path) -> None:
    problems = [
        Problem(key, f"{path} would be overwritten; give this key a path under ${{run_dir}}")
        for key, path in _written(plan).items()
        if not Path(path).resolve().is_relative_to(folder)
    ]
    if problems:
        raise Refusal(problems)
