"""CNTK's keys: what to write in their place, or that they are no longer needed.

A key that differs from ours only in case and underscores, such as `maxEpochs`, needs no entry.
"""

from collections.abc import Collection

_NETWORK = "network, or convert the whole file with `expctl import`"

_REPLACED = {
    # The top level and command blocks.
    "type": "precision",
    "actions": "command",
    "commands": "command",
    "deviceId": "device",
    "numCPUThreads": "cpu_threads",
    "forceDeterministicAlgorithms": "deterministic",
    "randomSeed": "seed",
    "randomSeedOffset": "seed",
    "randomizationSeed": "seed",
    "profilerEnabled": "profile",
    "SimpleNetworkBuilder": _NETWORK,
    "NDLNetworkBuilder": _NETWORK,
    "BrainScriptNetworkBuilder": _NETWORK,
    "ExperimentalNetworkBuilder": _NETWORK,
    "ndlMacros": "network.macros",
    "cvReader": "reader.files.validation",
    # Actions.
    "origModelFileName": "original_model_path",
    "refNodeName": "reference_node",
    "adaptationRegWeight": "kl_weight",
    "adaptationRegType": "kl_weight",
    "evalNodeNames": "eval_nodes",
    "crossValidationInterval": "interval",
    "sleepTimeBetweenRuns": "sleep_between_runs",
    "outputNodeNames": "output_nodes",
    "nodeUnitTest": "gradients",
    "writeSequenceKey": "sequence_keys",
    "precisionFormat": "precision",
    "traceNodeNamesReal": "trace_nodes",
    "traceNodeNamesCategory": "trace_nodes",
    "traceNodeNamesSparse": "trace_nodes",
    "editPath": "steps",
    "newModelPath": "output_model_path",
    "KeepRatio": "keep",
    "AlignedSize": "align",
    "nodeName": "nodes",
    "nodeNameRegex": "nodes",
    "outputFile": "output_path",
    "outputDotFile": "output_path",
    "inputFile": "input_path",
    "nbrClass": "classes",
    "outputVocabFile": "vocab_path",
    "outputWord2Cls": "word_to_class_path",
    "outputCls2Index": "class_to_index_path",
    "dbnModelPath": "dbn_path",
    # Readers.
    "readerType": "reader.format",
    "deserializers": "reader.format",
    "file": "reader.files",
    "scpFile": "reader.files",
    "mlfFile": "reader.files",
    "input": "reader.streams",
    "randomize": "reader.shuffle",
    "dim": "shape",
    "labelDim": "shape",
    "labelType": "categorical",
    "contextWindow": "context",
    "frameMode": "sequence",
    "truncated": "sgd.truncation_length",
    # SGD.
    "learningRatesPerMB": "sgd.learning_rate",
    "learningRatesPerSample": "sgd.learning_rate_per_sample",
    "momentumPerMB": "sgd.momentum",
    "momentumPerSample": "sgd.momentum_time_constant",
    "momentumAsTimeConstant": "sgd.momentum_time_constant",
    "gradUpdateType": "sgd.optimizer",
    "useNAG": "sgd.optimizer: nesterov",
    "L1RegWeight": "sgd.l1",
    "L2RegWeight": "sgd.l2",
    "clippingThresholdPerSample": "sgd.clip_threshold",
    "gradientClippingWithTruncation": "sgd.clip_by",
    "gaussianNoiseInjectStd": "sgd.noise_std",
    "normWithAveMultiplier": "sgd.normalize_multiplier",
    "fsAdagradTargetAvDenom": "sgd.target_denominator",
    "rms_wgt_inc": "sgd.rms_increase",
    "rms_wgt_dec": "sgd.rms_decrease",
    "rms_wgt_max": "sgd.rms_max",
    "rms_wgt_min": "sgd.rms_min",
    "keepCheckPointFiles": "sgd.keep_checkpoints",
    "numMBsToShowResult": "log_every",
    "firstMBsToShowResult": "log_first",
    "numSubminibatches": "sgd.accumulate",
    "maxSamplesInRAM": "sgd.accumulate",
    "trainCriterionNodeName": "network.criterion",
    "evalCriterionNodeName": "network.metrics",
    "criterionNodes": "network.criterion",
    "evaluationNodes": "network.metrics",
    "outputNodes": "network.outputs",
    "autoAdjustLR": "sgd.auto_adjust.rate",
    "learnRateAdjustInterval": "sgd.auto_adjust.interval",
    "loadBestModel": "sgd.auto_adjust.rollback",
    "UseCVSetControlLRIfCVExists": "sgd.auto_adjust.use_validation",
    "UseEvalCriterionControlLR": "sgd.auto_adjust.metric",
    "reduceLearnRateIfImproveLessThan": "sgd.auto_adjust.reduce_below",
    "increaseLearnRateIfImproveMoreThan": "sgd.auto_adjust.increase_above",
    "learnRateDecreaseFactor": "sgd.auto_adjust.decrease_factor",
    "learnRateIncreaseFactor": "sgd.auto_adjust.increase_factor",
    "numMiniBatch4LRSearch": "sgd.auto_adjust.search_samples",
    "numSamples4Search": "sgd.auto_adjust.search_samples",
    "numPrevLearnRates": "sgd.auto_adjust.previous_rates",
    "numBestSearchEpoch": "sgd.auto_adjust.best_search_epochs",
    "autoAdjustMinibatch": "sgd.auto_adjust.minibatch",
    "minibatchSizeTuningFrequency": "sgd.auto_adjust.minibatch_frequency",
    "minibatchSizeTuningMax": "sgd.auto_adjust.minibatch_max",
    "minibatchSearchCriterionErrorMargin": "sgd.auto_adjust.minibatch_margin",
    "ParallelTrain": "sgd.parallel",
    "parallelizationMethod": "sgd.parallel.method",
    "parallelizationStartEpoch": "sgd.parallel.start_epoch",
    "DataParallelSGD": "sgd.parallel.method: data_parallel",
    "ModelAveragingSGD": "sgd.parallel.method: model_averaging",
    "BlockMomentumSGD": "sgd.parallel.method: block_momentum",
    "useZeroThresholdFor1BitQuantization": "sgd.parallel.zero_threshold",
    "useBufferedAsyncGradientAggregation": "sgd.parallel.buffered_async",
    "syncPeriod": "sgd.parallel.block_size",
    "syncFrequencyInFrames": "sgd.parallel.block_size_per_rank",
    "blockSizePerWorker": "sgd.parallel.block_size_per_rank",
    "blockMomentumPerSync": "sgd.parallel.block_momentum",
    "blockMomentumAsTimeConstant": "sgd.parallel.block_momentum_time_constant",
    "useNesterovMomentum": "sgd.parallel.nesterov",
    "resetSGDMomentum": "sgd.parallel.reset_momentum",
}

_NOT_NEEDED = (
    "cacheIndex",
    "chunkSizeInBytes",
    "distributedMBReading",
    "hyperCompressMemory",
    "imageLayout",
    "initOnCPUOnly",
    "keepDataInMemory",
    "maxTempMemSizeInSamplesForCNN",
    "miniBatchMode",
    "nbruttsineachrecurrentiter",
    "numMBsToCUDAProfile",
    "optimizeGradientAccumulation",
    "prefetch",
    "randomizationWindow",
    "readMethod",
    "renderCmd",
    "sampleBasedRandomizationWindow",
    "saveBestModelPerCriterion",
    "shareNodeValueMatrices",
    "syncPerfStats",
    "tensorBoardLogDir",
    "traceGPUMemoryAllocations",
    "UseAllDataForPreComputedNode",
)


def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


_ADVICE: dict[str, str | None] = {
    **{_plain(key): new for key, new in _REPLACED.items()},
    **dict.fromkeys(map(_plain, _NOT_NEEDED)),
}


def respelled(key: str, valid: Collection[str]) -> str | None:
    """The valid key that differs from this one only in case, `_` or `-`."""
    return next((name for name in valid if _plain(name) == _plain(key)), None)


def is_legacy(key: str) -> bool:
    return _plain(key) in _ADVICE


def replacement(key: str) -> str | None:
    """What stands for a CNTK key here; None if nothing needs to."""
    return _ADVICE[_plain(key)]
