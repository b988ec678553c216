"""The mean, which is the score of every node that has a number for each sample."""

from expctl.core.streams import Array
from expctl.metrics.base import Samples
from expctl.metrics.summed import SummedMetric, with_counts


class Mean(SummedMetric):
    """The mean over all samples."""

    arguments = ("x",)

    def terms(self, samples: Samples) -> Array:
        return with_counts(samples.inputs[0].ravel())

    def score(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]
