"""`expctl mlflow`: send stored runs and sweeps to an MLflow server."""

import os
from pathlib import Path

from expctl.cli.arguments import MlflowArguments
from expctl.cli.stored_runs import Selection, runs_under
from expctl.core.errors import Refusal
from expctl.core.progress import bar
from expctl.core.wording import counted
from expctl.runs.records.trials import sweep_of, trial_statuses
from expctl.runs.tracking.live import TRACKING_URI, require_mlflow
from expctl.runs.tracking.server import Server
from expctl.runs.tracking.snapshot import run_snapshot, sweep_snapshot


def main(arguments: MlflowArguments) -> int:
    if not (uri := arguments.mlflow or os.environ.get(TRACKING_URI)):
        raise Refusal.of(
            "--to", f"name the server, as in --to http://localhost:5000, or set {TRACKING_URI}"
        )
    if uri != "databricks" and ":/" not in uri:
        raise Refusal.of("--to", "give an address such as http://localhost:5000")
    require_mlflow()
    selection = Selection.parse(arguments.words)
    if not (runs := selection.among(runs_under(selection.roots))):
        raise Refusal.of("mlflow", "there are no such runs to send")
    server, sent = Server(uri), 0
    sweeps: dict[Path | None, tuple[str | None, dict[str, str]]] = {None: (None, {})}
    with bar("sending runs", len(runs)) as advance:
        for run in runs:
            if (sweep := sweep_of(run.folder)) and sweep not in sweeps:
                sweeps[sweep] = server.send(sweep_snapshot(sweep))[0], trial_statuses(sweep)
            parent, statuses = sweeps[sweep]
            snapshot = run_snapshot(run, statuses.get(run.folder.resolve().name))
            _, was_behind = server.send(snapshot, parent)
            sent += was_behind
            advance(1)
    current = f"; {len(runs) - sent:,} up to date already" if sent < len(runs) else ""
    print(f"Sent {counted(sent, 'run')}{current}.")
    return 0
