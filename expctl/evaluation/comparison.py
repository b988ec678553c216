"""Whether two experiments differ in a score by more than noise."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from expctl.evaluation.details import stored_estimate
from expctl.evaluation.intervals import Estimate, student_quantile
from expctl.runs.compare.groups import Group, Repeat
from expctl.runs.compare.table import Figure, decimals, rounded

_ROUNDING = 1e-7
"""The share of a score within which single precision cannot tell a difference from none."""


@dataclass(frozen=True)
class Scored:
    """One run's value of a score, with what it is paired by."""

    value: float
    records: str
    """Equal for runs that were scored on the same records."""
    seed: int = 1
    estimate: Estimate | None = None
    share: float | None = None
    """The share of the file's records that was held out and scored."""


Pair = tuple[Scored, Scored]


@dataclass(frozen=True)
class Difference:
    """The mean of one score minus another, over runs that were paired."""

    value: float
    interval: tuple[float, float] | None
    """95%. None if there is one pair, and it has no resamples."""
    splits: int
    """How many different sets of records were scored."""
    seeds: int
    """The fewest pairs on one of them."""
    resampled: bool
    """Whether the interval counts the noise of which records were scored."""

    @property
    def is_beyond_noise(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]

    @property
    def figure(self) -> Figure:
        low, high = self.interval or (0, 0)
        places = decimals([self.value], [(high - low) / 2])
        ends = self.interval and (rounded(low, places, "+"), rounded(high, places, "+"))
        return Figure(self.value, rounded(self.value, places, "+"), interval=ends)

    def verdict(self, direction: str | None) -> str:
        if self.interval is None:
            return "not known to differ"
        if not self.is_beyond_noise:
            return "equal" if self.interval == (0, 0) else "within noise"
        moved = "higher" if self.value > 0 else "lower"
        word = moved if direction is None else "better" if moved == direction else "worse"
        return f"{word}, beyond noise"

    @property
    def method(self) -> str:
        """How the interval was found, as a paper would say."""
        over = [f"{self.seeds} seeds"] * (self.seeds > 1) + ["the scored records"] * self.resampled
        if self.splits > 1:
            over = [f"{self.splits} splits of the data (corrected t of Nadeau and Bengio)"]
        return f"Intervals are 95%, paired over {' and '.join(over)}."

    @property
    def basis(self) -> str:
        """The method, and which noise that leaves uncounted."""
        if self.interval is None:
            return "One run each cannot tell a difference from noise; sweep seeds or folds."
        if self.splits > 1 or (self.seeds > 1 and self.resampled):
            return self.method
        if self.resampled:
            return f"{self.method} They leave out the noise of training, which seed=1,2,3 counts."
        missing = "which records were held out, which reader.split.folds=5 counts"
        return f"{self.method} They leave out the noise of {missing}."


def compare(first: Group, second: Group, score: str) -> Difference | None:
    """`first` minus `second`. None if no runs of the two were scored on the same records."""
    return difference(
        *([_scored(r, score) for r in g.repeats if score in r.scores] for g in (first, second))
    )


def difference(first: Sequence[Scored], second: Sequence[Scored]) -> Difference | None:
    splits = [
        pairs
        for records in dict.fromkeys(each.records for each in first)
        if (pairs := _paired(*([x for x in xs if x.records == records] for xs in (first, second))))
    ]
    if not splits:
        return None
    means = [statistics.fmean(a.value - b.value for a, b in pairs) for pairs in splits]
    reaches = [_reach_of_records(pairs) for pairs in splits]
    if len(splits) > 1:
        reach = _reach_of_splits(means, reaches, splits[0][0][0].share)
    elif len(pairs := splits[0]) > 1:
        seeds = _reach_of_mean([a.value - b.value for a, b in pairs])
        below, above = reaches[0] or (0, 0)
        reach = math.hypot(seeds, below), math.hypot(seeds, above)
    else:
        reach = reaches[0]
    value = statistics.fmean(means)
    least = _ROUNDING * max(abs(each.value) for each in (*first, *second))
    low, high = (value - reach[0], value + reach[1]) if reach else (0, 0)
    value, low, high = (x if abs(x) > least else 0.0 for x in (value, low, high))
    return Difference(
        value, reach and (low, high), len(splits), min(map(len, splits)), all(reaches)
    )


def _paired(first: Sequence[Scored], second: Sequence[Scored]) -> list[Pair]:
    """The runs in pairs: equal seeds with one another, and then the others in order."""
    common = {each.seed for each in first} & {each.seed for each in second}
    a, b = (sorted(xs, key=lambda x: (x.seed not in common, x.seed)) for xs in (first, second))
    return list(zip(a, b, strict=False))


def _reach_of_records(pairs: Sequence[Pair]) -> tuple[float, float] | None:
    """How far the interval of the resampled records reaches below and above the difference."""
    gaps = [a.estimate - b.estimate for a, b in pairs if a.estimate and b.estimate]
    if len(gaps) < len(pairs) or not (ends := (mean := Estimate.mean(gaps)).interval()):
        return None
    return mean.value - ends[0], ends[1] - mean.value


def _reach_of_mean(values: Sequence[float], overlap: float = 0) -> float:
    variance = statistics.variance(values) * (1 / len(values) + overlap)
    return student_quantile(len(values) - 1) * math.sqrt(variance)


def _reach_of_splits(
    means: Sequence[float], reaches: Sequence[tuple[float, float] | None], share: float | None
) -> tuple[float, float] | None:
    """Nadeau and Bengio's corrected t, and no less than the records' own noise.

    Splits share training records, so their scores vary less than those of new data would.
    """
    share = share or 1 / len(means)
    independent = min(len(means), 1 / share)
    of_records = math.sqrt(statistics.fmean(max(r or (0,)) ** 2 for r in reaches) / independent)
    reach = max(_reach_of_mean(means, share / (1 - share)), of_records)
    return reach, reach


def _scored(repeat: Repeat, score: str) -> Scored:
    run, (source, _, node) = repeat.run, score.partition(".")
    keys = {**(run.keys if run else {}), **repeat.keys}
    details = run.details_of(source) if run else {}
    data_set = details.get("data_set", source)
    held_out = {
        ending: value
        for key, value in keys.items()
        if (ending := f".{key}".partition(".reader.")[2]).startswith(("holdout.", "split."))
    }
    inputs = run.provenance["inputs"] if run else {}
    own, whole = (
        [file["sha256"] for key, file in inputs.items() if key.endswith(f"reader.files.{name}")]
        for name in (data_set, "train")
    )
    # Without details, as of validation, the records follow from their file and how it is split.
    records = details.get("records") or json.dumps(own or [whole, held_out], sort_keys=True)
    shares = [held_out.get(f"holdout.{data_set}"), 1 / (held_out.get("split.folds") or math.inf)]
    share = max((x for x in shares if isinstance(x, float) and 0 < x < 1), default=None)
    value = repeat.scores[score]
    return Scored(
        value, records, keys.get("seed") or 0, stored_estimate(details, node, value), share
    )
