"""Getting a plan to the ranks that run it: this process, a launcher's, or those of `ranks`.

Rank 0 plans, and sends the others an order from which they make the same plan. Ranks that are
started here run this module, with the folder that holds their order and gets their outcome.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from expctl.config.yaml_files import dump_yaml, read_yaml
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.files import write_file
from expctl.core.plugins import plugin_environment
from expctl.core.processes import module_command
from expctl.core.signals import Interrupted, StopRequest, passing_on_signals, stop_signals
from expctl.parallel.communicator import Communicator
from expctl.parallel.launcher import join, launched_as, mpiexec, mpiexec_environment
from expctl.plan.plan import Plan, make_plan
from expctl.runner import run_plan
from expctl.runs.display.log import early_warnings
from expctl.runs.monitor import Result
from expctl.runs.records.folder import to_json
from expctl.runs.records.notes import Notes
from expctl.runs.records.trials import is_completed_trial
from expctl.runs.tracking.live import tracked

_ORDER, _CONFIG, _OUTCOME = "order.json", "config.yaml", "outcome.json"


@dataclass(frozen=True)
class RunOrder:
    """All that a rank needs to make rank 0's plan for itself, and to run it."""

    config: Any
    config_dir: str
    run_dir: str
    working_dir: str
    cpu_threads: int
    """The threads of each rank. A resumed run has as many as before, whatever its config."""
    quiet: bool
    earlier: Sequence[Result] | None
    notes: Notes | None

    def plan(self) -> Plan:
        os.chdir(self.working_dir)
        plan = make_plan(self.config, self.config_dir, self.run_dir)
        return plan.with_settings(cpu_threads=self.cpu_threads)


def launch(
    plan: Plan,
    *,
    quiet: bool = False,
    earlier: Sequence[Result] | None = None,
    notes: Notes | None = None,
) -> Path:
    """Run a plan on its ranks, and give its folder. A launcher's other ranks may `follow`."""
    _refuse_retraining_a_trial(plan, earlier or ())
    ranks, count = join(), plan.settings.ranks or 1
    places = plan.config_dir, str(plan.run_dir), str(Path.cwd())
    order = RunOrder(plan.config, *places, plan.settings.cpu_threads, quiet, earlier, notes)
    with tracked(plan.run_dir) if ranks.is_main else nullcontext():
        if ranks.launched:
            with stop_signals(wait=True) as stop:
                order = ranks.broadcast(order)
                _obey(order, ranks, stop, plan if ranks.is_main else None)
        elif count > 1:
            _start_ranks(order, count)
        else:
            run_plan(plan, quiet=quiet, earlier=earlier, notes=notes)
    return Path(order.run_dir)


def _refuse_retraining_a_trial(plan: Plan, earlier: Sequence[Result]) -> None:
    """A sweep's ranking and best.yaml describe each completed trial's model, which must stay."""
    done = sum(entry.get("status") == "completed" for entry in earlier)
    for command in plan.commands[done:]:
        folder = Path(command.model_path or "").resolve().parent
        if command.trains and any(folder.glob("*.safetensors")) and is_completed_trial(folder):
            advice = f"copy the folder out of {folder.parent}, and train the copy"
            message = f"{folder} is a completed trial, whose score its sweep has ranked"
            raise Refusal.of(f"{command.name}.model_path", f"{message}; {advice}")


def follow(ranks: Communicator) -> None:
    """Run what rank 0 launches, until it broadcasts None. It is the one that reports errors."""
    with stop_signals(wait=True) as stop:
        while order := ranks.broadcast(None):
            with suppress(ExpctlError, Interrupted):
                _obey(order, ranks, stop)


def _obey(
    order: RunOrder, everyone: Communicator, stop: StopRequest, plan: Plan | None = None
) -> None:
    """Run an order. `stop` has held signals back until the ranks can tell each other of one."""
    try:
        with everyone.for_one_run() as ranks, stop_signals(), ExitStack() as stack:
            if stop.number:
                raise Interrupted(stop.number)
            if plan is None:
                stack.enter_context(early_warnings(quiet=True))
                plan = order.plan()
            run_plan(plan, ranks, quiet=order.quiet, earlier=order.earlier, notes=order.notes)
    finally:
        everyone.barrier()


def _start_ranks(order: RunOrder, count: int) -> None:
    with tempfile.TemporaryDirectory(prefix="expctl-") as name:
        folder, command = Path(name), [*mpiexec(count), *module_command(__name__, name)]
        terminal = os.ttyname(2) if os.isatty(2) else None
        write_file(folder / _CONFIG, dump_yaml(order.config))
        fields = asdict(replace(order, config=None))
        write_file(folder / _ORDER, to_json([fields, sys.argv, terminal]))
        # Launchers differ in what they do with a signal, so it goes to rank 0 by standard input.
        with subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            env=mpiexec_environment() | plugin_environment(),
            start_new_session=True,
        ) as ranks:

            def pass_on(number: int) -> None:
                assert ranks.stdin is not None
                with suppress(BrokenPipeError):
                    ranks.stdin.write(bytes([number]))

            with passing_on_signals(pass_on):
                status = ranks.wait()
        if not (folder / _OUTCOME).exists():
            raise ExpctlError(f"the ranks ended abruptly: mpiexec gave status {status}")
        outcome = json.loads((folder / _OUTCOME).read_bytes())
    if "problems" in outcome:
        raise Refusal(Problem(*problem) for problem in outcome["problems"])
    if "signal" in outcome:
        raise Interrupted(outcome["signal"])
    if "error" in outcome:
        raise ExpctlError(outcome["error"])


def _started_rank(folder: Path) -> None:
    fields, sys.argv, terminal = json.loads((folder / _ORDER).read_bytes())
    outcome: dict[str, Any] = {}
    try:
        ranks = join()
        if ranks.is_main and terminal:
            with suppress(OSError), Path(terminal).open("wb") as screen:
                os.dup2(screen.fileno(), 2)
        with stop_signals(wait=True) as held:
            if ranks.is_main:
                threading.Thread(target=_hear_parent, args=[folder], daemon=True).start()
            fields["notes"] = fields["notes"] and Notes(**fields["notes"])
            _obey(RunOrder(**fields | {"config": read_yaml(folder / _CONFIG)}), ranks, held)
    except Refusal as refusal:
        outcome["problems"] = [(problem.key, problem.message) for problem in refusal.problems]
    except Interrupted as stop:
        outcome["signal"] = stop.number
    except ExpctlError as error:
        outcome["error"] = str(error)
    if (launched_as() or [0])[0] == 0:
        write_file(folder / _OUTCOME, json.dumps(outcome))


def _hear_parent(folder: Path) -> None:
    while number := os.read(0, 1):
        os.kill(os.getpid(), number[0])
    shutil.rmtree(folder, ignore_errors=True)  # It has been killed.
    os._exit(1)


if __name__ == "__main__":
    _started_rank(Path(sys.argv[1]))
