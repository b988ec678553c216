"""The mean, which is the score of every node that has a number for each sample."""

from expctl.core.streams import Array
from expctl.metrics.base import Samples
from expctl.metrics.summed import SummedMetric


class Mean(SummedMetric):
    """The mean over all samples. Its one input is what each row adds to the sum and the count."""

    def terms(self, samples: Samples) -> Array:
        return samples.inputs[0]

    def score(self, sums: Array) -> Array:
        return sums[:, 0] / sums[:, 1]
