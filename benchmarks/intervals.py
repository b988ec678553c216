"""How often the 95% intervals of `test` hold the true score, in simulated test sets."""

import argparse

import numpy as np

from expctl.evaluation.intervals import Resampling
from expctl.evaluation.tally import Tally
from expctl.metrics.base import Samples, find_metric
from expctl.metrics.mean import Mean
from expctl.metrics.summed import with_counts

SETS = {
    "100 records": (100, 1, 0.3),
    "1,000 records": (1000, 1, 0.3),
    "40 groups of 10": (400, 10, 0.3),
    "10 groups of 40": (400, 40, 0.3),
    "10 positives in 400": (400, 1, 0.025),
    "40 positives in 1,600": (1600, 1, 0.025),
}
"""Each one's records, the size of a group, and the share of the second class."""


def classifier(rng, groups, share):
    """Too sure of itself, and some groups are easier than others."""
    ease = 0.75 + 0.7 * rng.normal(size=groups[-1] + 1)[groups]
    true = (rng.random(len(groups)) < share).astype(int)
    logit = 1.5 * ((2 * true - 1) * ease + rng.normal(size=len(groups)))
    logit += np.log(share / (1 - share))
    return np.eye(2)[true], np.stack([0 * logit, logit], 1)


def losses(rng, groups, share):
    labels, z = classifier(rng, groups, share)
    return [with_counts(np.logaddexp(*z.T) - (labels * z).sum(1))]


def regression(rng, groups, share):
    noise = 0.6 * np.exp(0.2 * rng.normal(size=groups[-1] + 1))[groups]
    target = rng.normal(size=len(groups))
    return target, target + noise * rng.normal(size=len(groups))


OF_COUNTS = ("accuracy", "balanced_accuracy", "matthews", "f1", "precision")
DRAWS = {
    "cross-entropy": losses,
    **dict.fromkeys((*OF_COUNTS, "auc", "average_precision", "calibration_error"), classifier),
    **dict.fromkeys(("rmse", "r2", "spearman"), regression),
}


def tallied(name, inputs, resampling):
    tally = Tally(name, (find_metric(name) or Mean)())
    tally.update(Samples(tuple(inputs), resampling.blocks, resampling.block_count))
    return tally


def coverage(name, records, group_size, share, repeats):
    """The percentage of the sets with an interval in which it holds the population's score."""
    rng, draw, many = np.random.default_rng(1), DRAWS[name], 400_000
    truth = tallied(name, draw(rng, np.arange(many), share), Resampling.of(many)).result()
    groups = np.arange(records) // group_size
    resampling, covered = Resampling.of(records, groups), []
    for _ in range(repeats):
        estimate = tallied(name, draw(rng, groups, share), resampling).estimate(resampling)
        if ends := estimate and estimate.interval():
            covered.append(ends[0] <= truth <= ends[1])
    return 100 * np.mean(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=DRAWS, default=list(DRAWS))
    options = parser.parse_args()
    print("| |", " | ".join(SETS), "|\n" + "|---" * (len(SETS) + 1) + "|")
    for name in options.only:
        found = (coverage(name, *each, options.repeats) for each in SETS.values())
        print("|", name, "|", " | ".join(f"{x:.0f}" for x in found), "|", flush=True)


if __name__ == "__main__":
    main()
