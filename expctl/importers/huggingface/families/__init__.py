"""The architectures that can be imported, by the `model_type` of config.json."""

from expctl.core.errors import ExpctlError
from expctl.importers.huggingface.blueprint import Blueprint, ModelKeys
from expctl.importers.huggingface.families import (
    bert,
    distilbert,
    gpt2,
    llama,
    resnet,
    roberta,
    vit,
)
from expctl.importers.huggingface.snapshot import Snapshot

FAMILIES = {
    "bert": bert.blueprint,
    "distilbert": distilbert.blueprint,
    "gpt2": gpt2.blueprint,
    "llama": llama.blueprint,
    "resnet": resnet.blueprint,
    "roberta": roberta.blueprint,
    "vit": vit.blueprint,
}


def blueprint_of(snapshot: Snapshot) -> Blueprint:
    if (family := snapshot.keys(ModelKeys).model_type) not in FAMILIES:
        found = f"the family {family} is not implemented" if family else "there is no model_type"
        raise ExpctlError(f"{found}; the families are {', '.join(FAMILIES)}")
    return FAMILIES[family](snapshot)
