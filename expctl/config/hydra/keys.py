"""The `hydra.*` keys that mean something here. Others could run code, or would do nothing."""

from collections.abc import Iterator, Mapping

from expctl.config import tree
from expctl.config.tree import Config
from expctl.core.errors import Problem

_ANY_VALUE = ("run.dir", "sweep.dir", "job.name", "mode")
_AS_IT_IS = {"job.chdir": False, "output_subdir": None}
_NO_CHANGE = (None, "default", "basic", "none", "disabled")
_LAUNCHER_RESOURCES = frozenset(
    """timeout_min cpus_per_task gpus_per_node tasks_per_node mem_gb nodes name stderr_to_stdout
    partition qos comment constraint exclude gres cpus_per_gpu gpus_per_task mem_per_gpu
    mem_per_cpu account signal_delay_s max_num_timeout array_parallelism n_jobs""".split()  # noqa: SIM905
)
_INSTEAD = {
    "verbose": "use trace_level",
    "job_logging": "expctl keeps its own log; see stderr and trace_level",
    "hydra_logging": "expctl keeps its own log; see stderr and trace_level",
    "sweeper": "use the sweep section",
    "launcher": "it could run code, so give it on the command line",
    "searchpath": "it could run code, so use --config-dir",
}


def hydra_problems(hydra: Config, *, typed: bool) -> Iterator[Problem]:
    """What is refused among these keys. More is allowed when the user `typed` them."""
    for path, value in tree.leaves(hydra):
        key = tree.dotted(path)
        if key in _ANY_VALUE or (key in _AS_IT_IS and value is _AS_IT_IS[key]):
            continue
        if path[:2] == ("sweeper", "params"):
            continue
        if typed and path[:1] in (("launcher",), ("searchpath",)):
            continue
        resource = len(path) == 2 and path[0] == "launcher" and path[1] in _LAUNCHER_RESOURCES
        if resource and str(value).isprintable() and "${" not in str(value):
            continue
        advice = _INSTEAD.get(path[0] if path else "", f"there are {', '.join(_ANY_VALUE)}")
        yield Problem(tree.dotted(("hydra", *path)), f"is not allowed; {advice}")


def hydra_group_problems(choices: Mapping[str, str | None]) -> Iterator[Problem]:
    """The choices among Hydra's own groups that are refused: all but the launcher."""
    for group, option in choices.items():
        owner, _, name = group.partition("/")
        if owner == "hydra" and name not in ("", "launcher") and option not in _NO_CHANGE:
            yield Problem(group, f"{option} has no effect here; {_INSTEAD.get(name, 'remove it')}")
