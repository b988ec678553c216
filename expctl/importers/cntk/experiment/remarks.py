"""What the user is told: every key that was not used, and why that does no harm."""

import re
from collections import defaultdict

from expctl.importers.cntk.classic import Value
from expctl.importers.cntk.source import Place, Sources

_REASONS = {
    "it concerns only CNTK's speed or memory": """
        keepDataInMemory chunkSizeInBytes cacheIndex cacheBlockSize readMethod distributedMBReading
        shareNodeValueMatrices hyperCompressMemory optimizeGradientAccumulation numSubminibatches
        maxSamplesInRAM maxTempMemSizeInSamplesForCNN packThresholdSizeInKB prefetch
        multiThreadedDeserialization wfile wsize wrecords windowSize
    """,
    "the log has its own detail": "verbosity traceLevel syncPerfStats perfTraceLevel",
    "CNTK logs minibatches only if traceLevel > 0": "numMBsToShowResult firstMBsToShowResult",
    "all the data is shuffled, by `seed`": """
        randomizationWindow randomizationSeed sampleBasedRandomizationWindow
    """,
    "every epoch's model is kept": "keepCheckPointFiles",
    "a short last minibatch is always used": "miniBatchMode",
    "first values are the same on every device": "initOnCPUOnly",
    "runs are deterministic already": "forceDeterministicAlgorithms",
    "every run has a tensorboard folder": "tensorBoardLogDir tensorBoardNumMBsToLogResult",
    "write model_path: best:<command>.<metric>": "saveBestModelPerCriterion",
    "parallelTrain is false": "ParallelTrain",
    "expctl calls Graphviz itself": "renderCmd",
    "test and write have trace_nodes; training has not": """
        traceNodeNamesReal traceNodeNamesCategory traceNodeNamesSparse
    """,
}
_REASON_FOR = {key.lower(): reason for reason, keys in _REASONS.items() for key in keys.split()}
_UNREAD = "nothing that was converted reads it"


def note_unused(entries: dict[str, Value]) -> None:
    for key, value in entries.items():
        if not value.used:
            value.note(f"no effect; {_REASON_FOR.get(key, _UNREAD)}")
        else:
            for part in value.parts or []:
                note_unused(part)


def remarks(sources: Sources) -> list[str]:
    """A line for each remark, with all the places that it applies to."""
    lines: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, message in sorted(sources.notes):
        lines[place.file, re.sub(r"\s", " ", message)].append(place.line)
    return [
        f"{Place(file, numbers[0])}{''.join(f',{n}' for n in numbers[1:])}: {message}"
        for (file, message), numbers in lines.items()
    ]
