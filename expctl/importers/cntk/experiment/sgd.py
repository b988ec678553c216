"""`SGD`, with `AutoAdjust` and `ParallelTrain`."""

import math
from typing import Any

import numpy as np

from expctl.core.schedules import Moment, Steps
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.graph.graph import Graph
from expctl.importers.cntk.classic import Section, Value
from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.variables import Variables, schedule_of
from expctl.importers.cntk.network import layers
from expctl.importers.cntk.network.description import Network
from expctl.importers.cntk.network.tensors import made_by
from expctl.importers.cntk.network.terms import Const
from expctl.importers.cntk.network.walking import ordered
from expctl.training.options import SgdOptions

_OPTIMIZERS = {"none": "sgd", "adagrad": "adagrad", "rmsProp": "rmsprop", "fsAdagrad": "fsadagrad"}
_RATE_CONTROLS = {
    "none": "none",
    **dict.fromkeys(("adjustAfterEpoch", "afterEpoch", "after"), "after_epoch"),
    **dict.fromkeys(("searchBeforeEpoch", "beforeEpoch", "before"), "before_epoch"),
}
_METHODS = {
    "none": None,
    "DataParallelSGD": "data_parallel",
    "ModelAveragingSGD": "model_averaging",
    "BlockMomentumSGD": "block_momentum",
}
CNTK_MOMENTUM = 0.9
CNTK_MINIBATCH = 256


def convert_sgd(
    section: Section, variables: Variables, network: Network | None, *, parallel: bool
) -> Keys:
    """The `sgd` keys of an `SGD` section. Without `parallel`, CNTK ignores `ParallelTrain`."""
    sgd = Keys(section, variables)
    section.need("maxEpochs")
    sgd.numbers(maxEpochs="max_epochs")
    sgd.nonzero(epochSize="epoch_size")
    sgd.schedules(minibatchSize="minibatch_size")
    _update_rule(sgd)
    _regularisation(sgd, network)
    sgd.minibatch_logging()
    if adjust := _auto_adjust(sgd, network):
        sgd["auto_adjust"] = adjust
    if not {"learning_rate", "learning_rate_per_sample"} & sgd.keys() and "rate" not in adjust:
        section.need("learningRatesPerSample")
    together = section.section("ParallelTrain") if parallel else None
    if together and (keys := _parallel(together, variables)):
        sgd["parallel"] = keys
    sgd.refuse("use the devtest action", gradientcheck="false")
    sgd.refuse(
        "statistics are taken over all the training data", UseAllDataForPreComputedNode="true"
    )
    sgd.refuse("training uses the minibatch's statistics", batchNormalizationBlendTimeConstant="0")
    return sgd


def keep_steps(sgd: Keys, graph: Graph | None, reader: Keys) -> None:
    """CNTK divides a rate per minibatch by `minibatchSize`, whatever the criterion counts.

    Where ours may not, it becomes a rate per sample. Without a graph, any sequence may cause that.
    """
    if graph is None:
        apart = any(keys.get("sequence") for keys in reader["streams"].values())
    else:
        apart = criterion_counts_apart(graph)
    if not apart or "learning_rate" not in sgd:
        return
    options = SgdOptions.model_validate(sgd.variables.resolved(sgd))
    rates, sizes = options.learning_rate, options.minibatch_size
    assert isinstance(rates, Steps)
    epochs = sum(rates.repeats)
    if len(set(sizes.values)) > 1:
        epochs = max(epochs, sum(sizes.repeats))
    moments = (Moment(n, np.zeros(1, np.int64), np.zeros(1), epochs) for n in range(epochs))
    del sgd["learning_rate"]
    sgd["learning_rate_per_sample"] = schedule_of(
        [float(rates.at(moment)[0] / sizes.at(moment)[0]) for moment in moments]
    )
    sgd.section.need("learningRatesPerMB").note(
        "divided by minibatchSize, as learning_rate_per_sample, which keeps CNTK's steps"
    )


def _update_rule(sgd: Keys) -> None:
    section = sgd.section
    kind = section.find("gradUpdateType")
    optimizer = kind.choice(_OPTIMIZERS) if kind else "sgd"
    if optimizer == "sgd" and section.flag("useNAG", False):
        optimizer = "nesterov"
    if optimizer != "sgd":
        sgd["optimizer"] = optimizer
    sgd.schedules(
        learningRatesPerMB="learning_rate", learningRatesPerSample="learning_rate_per_sample"
    )
    if optimizer in ("adagrad", "rmsprop"):
        sgd.flags(normWithAveMultiplier="normalize_multiplier")
    else:
        sgd.schedules(momentumPerMB="momentum", momentumAsTimeConstant="momentum_time_constant")
        sgd.take({"momentumPerSample": "momentum_time_constant"}, _time_constants)
        if "momentum_time_constant" not in sgd:
            sgd.setdefault("momentum", CNTK_MOMENTUM)
    if optimizer == "rmsprop":
        sgd.numbers(rms_gamma="rms_gamma", rms_wgt_inc="rms_increase", rms_wgt_dec="rms_decrease")
        sgd.numbers(rms_wgt_max="rms_max", rms_wgt_min="rms_min")
    if optimizer == "fsadagrad":
        sgd.numbers(
            varianceTimeConstant="variance_time_constant",
            fsAdagradTargetAvDenom="target_denominator",
        )


def _time_constants(value: Value) -> Any:
    if not all(0 <= momentum < 1 for momentum in value.numbers()):
        raise value.error("must be from 0 to below 1")
    return schedule_of([m and float(f"{-1 / math.log(m):.9g}") for m in value.numbers()])


def _regularisation(sgd: Keys, network: Network | None) -> None:
    section = sgd.section
    nodes = ordered(network.roots) if network else []
    sgd.nonzero(L1RegWeight="l1", L2RegWeight="l2", gaussianNoiseInjectStd="noise_std")
    threshold = section.find("clippingThresholdPerSample")
    by_value = section.flag("gradientClippingWithTruncation", True)
    if threshold and threshold.number() < math.inf:
        sgd.numbers(clippingThresholdPerSample="clip_threshold")
        if not by_value:
            sgd["clip_by"] = "norm"
    rate = section.find("dropoutRate")
    if rate and any(rate.numbers()):
        if network is None or any(node.attributes.get("function") == "dropout" for node in nodes):
            sgd.schedules(dropoutRate="dropout_rate")
        else:
            rate.note("no effect; the network has no Dropout")
    norms = [node for node in nodes if made_by(node, layers.batch_norm)]
    penalties = {key: 0 for key in ("l1", "l2") if key in sgd}
    if penalties and norms and section.flag("disableRegInBatchNormalization", False):
        sgd["learners"] = [{"parameters": ["*.scale", "*.bias"], **penalties}]
    constant = section.find("batchNormalizationTimeConstant")
    if constant and any(constant.numbers()):
        if len(set(constant.numbers())) > 1 or network is None:
            raise constant.error("cannot be converted; a batch_norm has one time_constant")
        for node in norms:
            node.attributes["time_constant"] = Const(constant.numbers()[0])


def _auto_adjust(sgd: Keys, network: Network | None) -> dict[str, Any]:
    section = sgd.section.section("AutoAdjust")
    if section is None:
        return {}
    adjust = Keys(section, sgd.variables)
    control = section.find("autoAdjustLR")
    if control and (rate := control.choice(_RATE_CONTROLS)) != "none":
        adjust["rate"] = rate
        adjust.take(
            {"minLearningRatePerSample": "min_learning_rate_per_sample"}, Value.number, sgd.section
        )
    if adjust.get("rate") == "after_epoch":
        adjust.numbers(
            learnRateAdjustInterval="interval", reduceLearnRateIfImproveLessThan="reduce_below"
        )
        adjust.numbers(
            learnRateDecreaseFactor="decrease_factor", learnRateIncreaseFactor="increase_factor"
        )
        adjust.take({"increaseLearnRateIfImproveMoreThan": "increase_above"}, _finite)
        adjust.flags(loadBestModel="rollback", continueReduce="continue_reduce")
        adjust.flags(UseCVSetControlLRIfCVExists="use_validation")
        if section.flag("UseEvalCriterionControlLR", False):
            if not (metrics := network.role("evaluation") if network else []):
                raise section.need("UseEvalCriterionControlLR").error("needs an evaluation node")
            adjust["metric"] = metrics[0]
    if adjust.get("rate") == "before_epoch":
        adjust.numbers(numPrevLearnRates="previous_rates", numBestSearchEpoch="best_search_epochs")
    if section.flag("autoAdjustMinibatch", False):
        adjust["minibatch"] = True
        adjust.numbers(
            minibatchSizeTuningFrequency="minibatch_frequency",
            minibatchSizeTuningMax="minibatch_max",
        )
        adjust.numbers(minibatchSearchCriterionErrorMargin="minibatch_margin")
    if adjust.get("rate") == "before_epoch" or "minibatch" in adjust:
        sizes = sgd.section.find("minibatchSize")
        size = sizes.numbers()[-1] if sizes else CNTK_MINIBATCH
        adjust.take({"numSamples4Search": "search_samples"}, _last)
        adjust.take({"numMiniBatch4LRSearch": "search_samples"}, lambda value: _last(value) * size)
    return adjust


def _finite(value: Value) -> float | None:
    return value.number() if value.number() < math.inf else None


def _last(value: Value) -> float:
    if len(set(value.numbers())) > 1:
        value.note("every search uses the last of these values")
    return value.numbers()[-1]


def _parallel(section: Section, variables: Variables) -> Keys:
    parallel, given = Keys(section, variables), section.find("parallelizationMethod")
    method = given.choice(_METHODS) if given else None
    if not given or method is None:
        return parallel
    parallel["method"] = method
    parallel.numbers(parallelizationStartEpoch="start_epoch")
    own = section.section(given.text())
    if own is None:
        return parallel
    if method == "data_parallel":
        parallel.take({"gradientBits": "gradient_bits"}, variables.schedule, own)
        flags = {
            "useZeroThresholdFor1BitQuantization": "zero_threshold",
            "useBufferedAsyncGradientAggregation": "buffered_async",
        }
        parallel.take(flags, Value.flag, own)
        return parallel
    old_name = "syncPeriod" if method == "block_momentum" else "syncFrequencyInFrames"
    sizes = {
        "blockSize": "block_size",
        **dict.fromkeys(("blockSizePerWorker", old_name), "block_size_per_rank"),
    }
    parallel.take(sizes, variables.number, own)
    if method == "block_momentum":
        numbers = {
            "blockMomentumPerSync": "block_momentum",
            "blockMomentumAsTimeConstant": "block_momentum_time_constant",
            "blockLearningRate": "block_learning_rate",
        }
        parallel.take(numbers, variables.number, own)
        parallel.take(
            {"useNesterovMomentum": "nesterov", "resetSGDMomentum": "reset_momentum"},
            Value.flag,
            own,
        )
    return parallel
