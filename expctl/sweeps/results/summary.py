"""What a sweep leaves for people and programs: its summaries and best.yaml."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from expctl.config.yaml_files import dump_yaml
from expctl.core.files import write_file
from expctl.runs.compare.groups import repetition
from expctl.runs.compare.latex import latex
from expctl.runs.display.summary import as_csv
from expctl.runs.records.folder import write_record
from expctl.runs.records.trials import SUMMARY
from expctl.sweeps.folder import BEST, LATEX, MARKDOWN, TABLE
from expctl.sweeps.results.findings import Findings
from expctl.sweeps.results.ranking import Standing
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial

_INTERNAL = ("curve", "rungs", "leftover")


def write_summary(findings: Findings, status: str) -> None:
    folder, sweep, trials = findings.folder, findings.sweep, findings.trials
    ranking = findings.ranking
    rows = [dataclasses.asdict(trial) | {"folder": str(trial.number)} for trial in trials]
    summary = {
        "name": sweep.name,
        "status": status,
        "method": sweep.options.method,
        "objective": sweep.objective,
        "maximize": sweep.maximize,
        "keys": [axis.key for axis in sweep.axes],
        "size": sweep.size,
        "trials": [{key: row[key] for key in row if key not in _INTERNAL} for row in rows],
        "ranking": list(_standings(findings)),
        "ranking_before": findings.before and list(_standings(findings.before)),
        "note": findings.note,
        "effects": [dataclasses.asdict(effect) for effect in findings.effects],
    }
    write_record(folder / SUMMARY, summary)
    write_file(folder / TABLE, _table(sweep, trials, ranking))
    if findings.groups:
        write_file(folder / MARKDOWN, findings.table.markdown())
        write_file(folder / LATEX, latex(findings.table))
    # Of one experiment's folds none is the best: they only differ in their records.
    if findings.has_winner and (ranking[0].values or not any(map(_is_fold, trials[0].values))):
        write_file(folder / BEST, _best(folder, sweep, trials[ranking[0].trials[0]]))
    elif ranking and not findings.has_winner:
        (folder / BEST).unlink(missing_ok=True)


def _standings(findings: Findings) -> Iterator[dict[str, Any]]:
    differences = dict(enumerate(findings.differences, 1))
    for place, standing in enumerate(findings.ranking):
        spreads, gap = findings.groups[place].spreads, differences.get(place)
        yield dataclasses.asdict(standing) | {
            "scores": {name: dataclasses.asdict(spread) for name, spread in spreads.items()},
            "difference": gap and {"value": gap.value, "interval": gap.interval},
        }


def _table(sweep: Sweep, trials: Sequence[Trial], ranking: Sequence[Standing]) -> str:
    places = {number: place for place, s in enumerate(ranking, 1) for number in s.trials}
    keys = shown_keys(sweep, trials)
    scores = list(dict.fromkeys(name for trial in trials for name in trial.scores))
    rows = [
        [
            *(trial.number, places.get(trial.number), trial.status),
            *(trial.values.get(key) for key in keys),
            *(trial.scores.get(name) for name in scores),
            *(trial.seconds, trial.error),
        ]
        for trial in trials
    ]
    return as_csv(["trial", "rank", "status", *keys, *scores, "seconds", "error"], rows)


def shown_keys(sweep: Sweep, trials: Sequence[Trial]) -> list[str]:
    """The swept keys, and the seed where leaders are trained again."""
    again = ["seed"] if any(trial.confirms for trial in trials) else []
    return list(dict.fromkeys([*(axis.key for axis in sweep.axes), *again]))


def _is_fold(key: str) -> bool:
    return repetition(key) == "fold"


def _best(folder: Path, sweep: Sweep, trial: Trial) -> str:
    values = {key: value for key, value in trial.values.items() if not _is_fold(key)}
    config = _anchored(sweep.config(values, folder / str(trial.number)), sweep.config_dir)
    best = f"Trial {trial.number}," if values == trial.values else "With all its folds,"
    return f"# {best} the best of its sweep.\n{dump_yaml(config)}"


def _anchored(value: Any, config_dir: str) -> Any:
    """The file stands in another folder than the experiment did."""
    if isinstance(value, dict):
        return {key: _anchored(item, config_dir) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, config_dir) for item in value]
    return value.replace("${config_dir}", config_dir) if isinstance(value, str) else value
