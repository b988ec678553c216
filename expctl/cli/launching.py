"""The flags that go with starting a run: its tags, its note and its MLflow server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from expctl.cli.arguments import LaunchArguments
from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.records.notes import Notes, parse_tags
from expctl.runs.tracking.live import TRACKING_URI, require_mlflow


@contextmanager
def launching(arguments: LaunchArguments) -> Iterator[Notes]:
    """Gives the notes. Within the block, `--mlflow` stands in for the environment's server."""
    notes, before = Notes(parse_tags(arguments.tags), arguments.note), os.environ.get(TRACKING_URI)
    if arguments.mlflow is not None:
        _check_server(arguments.mlflow)
        os.environ[TRACKING_URI] = arguments.mlflow
    try:
        yield notes
    finally:
        os.environ.pop(TRACKING_URI, None)
        os.environ.update({} if before is None else {TRACKING_URI: before})


def _check_server(uri: str) -> None:
    if not uri:
        return
    try:
        require_mlflow()
        parts = urlsplit(uri)
    except (ExpctlError, ValueError) as error:
        raise Refusal.of("--mlflow", str(error)) from error
    if parts.password:
        names = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
        raise Refusal.of("--mlflow", f"a password here would be stored with the run; set {names}")
    if uri != "databricks" and not (parts.scheme and uri.startswith(f"{parts.scheme}:/")):
        raise Refusal.of("--mlflow", f"{uri} is not an address such as http://localhost:5000")
