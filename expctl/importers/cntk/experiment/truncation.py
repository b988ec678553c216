"""Truncated back-propagation through time, for which CNTK's readers have two conventions."""

from expctl.importers.cntk.experiment.keys import Keys
from expctl.importers.cntk.experiment.readers import Reader
from expctl.importers.cntk.experiment.sgd import CNTK_MINIBATCH
from expctl.importers.cntk.experiment.variables import schedule_of


def truncate(sgd: Keys, reader: Reader) -> None:
    """Set the keys of truncation.

    For the old readers, `minibatchSize` is the steps of each of so many parallel sequences.
    """
    section = reader.section
    truncated = section.flag("truncated", False)
    if truncated and section.find("truncationLength"):
        sgd.take({"truncationLength": "truncation_length"}, sgd.variables.number, section)
        return
    in_parallel = reader.is_legacy and reader.sequences and reader.format in ("htk", "text")
    if not (truncated or in_parallel):
        return
    rows, size = section.find("nbruttsineachrecurrentiter"), sgd.section.find("minibatchSize")
    counts, steps = rows.numbers() if rows else [1], size.numbers() if size else [CNTK_MINIBATCH]
    if not any(counts):
        return
    if not truncated and reader.format == "htk":
        remark = (
            "a minibatch holds the whole utterances that fit in minibatch_size, not a fixed number"
        )
        section.sources.note((rows or section).place, f"nbruttsineachrecurrentiter: {remark}")
        return
    if size and len(set(steps)) > 1:
        raise size.error("cannot change from epoch to epoch while it is the truncation length")
    sgd["minibatch_size"] = schedule_of([count * steps[0] for count in counts])
    sgd["truncation_length"] = steps[0]
