"""What a table's experiment predicts: the streams, and the nodes that score them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.starters.dry_read import Findings
from expctl.starters.experiment import AS_CLASS, listed
from expctl.starters.tables.columns import LIKE_AN_ID, Key, title_of
from expctl.starters.tables.survey import TableSurvey

_RARE = 0.4
"""A class is rare with less than this part of an even share."""


@dataclass(frozen=True)
class Target:
    """A column of classes, or all the columns of numbers."""

    columns: tuple[Key, ...]
    classifies: bool
    suffix: str = ""
    """Ends the names of its stream and its nodes, unless it is the first target."""
    classes: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    """The rows of each class."""

    @property
    def stream(self) -> str:
        return ("labels" if self.classifies else "target") + self.suffix

    @property
    def keys(self) -> dict[str, Any]:
        return {"columns": list(self.columns), "categorical": self.classifies}

    @property
    def declaration(self) -> str:
        """Its entry in `reader.streams`."""
        categorical = ", categorical: true" * self.classifies
        return f"{self.stream}: {{columns: {listed(self.columns)}{categorical}}}"

    @property
    def has_rare_class(self) -> bool:
        return self.classifies and min(self.counts) * len(self.counts) < _RARE * sum(self.counts)

    @property
    def description(self) -> str:
        names = " and ".join(map(title_of, self.columns))
        if self.classifies:
            return f"{names}, one of {len(self.classes)} classes"
        return f"{names}, {'each ' * (len(self.columns) > 1)}a number"

    def with_classes(self, found: Findings) -> "Target":
        return replace(self, classes=found.labels[self.stream], counts=found.counts[self.stream])

    def metrics(self) -> dict[str, str]:
        """Expressions of its stream and of the node `z` or `prediction`, by their names."""
        if not self.classifies:
            pair = f"({self.stream}, prediction{self.suffix})"
            error = f"reduce_mean(abs(prediction{self.suffix} - {self.stream}))"
            return {"mae": error, "rmse": f"rmse{pair}", "r2": f"r2{pair}"}
        pair = f"({self.stream}, z{self.suffix}"
        found = {"err": f"classification_error{pair})"}
        second_is_rarer = len(self.classes) == 2 and self.counts[1] <= self.counts[0]
        if len(self.classes) == 2:
            found["auc"] = f"auc{pair})"
        found["f1"] = f"f1{pair}, average='{'binary' if second_is_rarer else 'macro'}')"
        if self.has_rare_class:
            name = "average_precision" if second_is_rarer else "balanced_accuracy"
            found[name] = f"{name}{pair})"
        return found


def targets_of(table: TableSurvey) -> list[Target]:
    """In the order of the labels."""
    keys = [label.key for label in table.labels]
    numbers = tuple(key for key in keys if key not in table.classified)
    if table.request.class_weights and not table.classified:
        raise ExpctlError(f"--class-weights is for classes, and {title_of(keys[0])} is a number")
    targets: list[Target] = []
    for key in (key for key in keys if key not in numbers[1:]):
        columns = (key,) if key in table.classified else numbers
        suffix = "_" + re.sub(r"\W+", "_", str(key), flags=re.ASCII).strip("_")
        if suffix == "_" or len(columns) > 1 or suffix in (other.suffix for other in targets):
            suffix = str(len(targets) + 1)
        targets.append(Target(columns, key in table.classified, suffix if targets else ""))
    return targets


def ending(targets: Sequence[Target], class_weights: bool, *, members: bool) -> str:
    """The end of a network, from its node `h` on.

    With `members`, h is that of `tabm`, and the var `members` says how many it has.
    """
    nodes, losses, metrics = "", [], []
    for target in targets:
        head, loss = _head(target, class_weights, members)
        scores = {name + target.suffix: text for name, text in target.metrics().items()}
        nodes += head + "".join(f"  {name}: {text}\n" for name, text in scores.items())
        losses.append(loss)
        metrics += [f"ce{target.suffix}"] * target.classifies + list(scores)
    criterion, total = "loss", " + ".join(losses)
    if total == "ce":
        criterion = metrics.pop(0)
    elif members:
        total = f"({total})" if len(losses) > 1 else total
        nodes += f"  # Each member learns from its own mistakes.\n  loss: {total} / members\n"
    else:
        nodes += f"  loss: {total}\n"
    return (
        f"{nodes}criterion: {criterion}  # what training minimises\n"
        f"metrics: {listed(metrics)}\n"
        f"outputs: {listed(f'prediction{target.suffix}' for target in targets)}\n"
    )


def _head(target: Target, class_weights: bool, members: bool) -> tuple[str, str]:
    """The lines that lead from `h` to a prediction, and the expression of their loss."""
    stream, end = target.stream, target.suffix
    weights = ", class_weights='balanced'" * class_weights
    scores = f"{'member_dense' if members else 'dense'}(h, {stream}.dim)"
    if target.classifies and not class_weights:
        scores += f" + log_prior({stream})"
    if members:
        lines = f"  votes{end}: {scores}\n  z{end}: reduce_mean(votes{end}, 0)\n"
    else:
        lines = f"  z{end}: {scores}\n"
    truth = stream if target.classifies else f"normalize({stream})"
    pair = f"copies({truth}, members), votes{end}" if members else f"{truth}, z{end}"
    if not target.classifies:
        value = f"z{end} / inv_std({stream}) + mean({stream})"
        lines += f"  prediction{end}: {value}  # in the target's own unit\n"
        return lines, f"squared_error({pair})"
    lines += f"  prediction{end}: softmax(z{end})\n"
    lines += f"  ce{end}: cross_entropy_with_softmax({stream}, z{end}{weights})\n"
    return lines, f"cross_entropy_with_softmax({pair}{weights})" if members else f"ce{end}"


def watched(targets: Sequence[Target]) -> str:
    """The node by which the best epoch is picked."""
    if sum(len(target.columns) for target in targets) > 1:
        return "loss"
    return "ce" if targets[0].classifies else "rmse"


def objective(targets: Sequence[Target]) -> str:
    """The node by which a sweep ranks. `err` would hardly notice a rare class."""
    if (node := watched(targets)) == "loss" or targets[0].has_rare_class:
        return node
    return "err" if targets[0].classifies else "mae"


def writing(table: TableSurvey, targets: Sequence[Target]) -> str:
    """The lines of `write`."""
    ids = [name for name, why in table.left_out.items() if why == LIKE_AN_ID]
    lines = f"input_columns: {listed(ids[:1])}  # copied beside each prediction\n" if ids else ""
    classes = [f"prediction{target.suffix}: category" for target in targets if target.classifies]
    if classes and len(classes) < len(targets):
        return lines + AS_CLASS.replace("category", f"{{{', '.join(classes)}}}")
    return lines + AS_CLASS * bool(classes)
