"""What a command can do: one file per action."""

from expctl.actions.base import Action
from expctl.core.plugins import Registry

_BUILT_IN = {
    "train": "Train",
    "adapt": "Adapt",
    "test": "Test",
    "cv": "CrossValidate",
    "write": "Write",
    "edit": "Edit",
    "svd": "Svd",
    "dump_nodes": "DumpNodes",
    "plot": "Plot",
    "create_label_map": "CreateLabelMap",
    "write_word_and_class": "WriteWordAndClass",
    "convert_dbn": "ConvertDbn",
    "export_dbn": "ExportDbn",
    "devtest": "DevTest",
    "bnstat": "BnStat",
    "export": "Export",
}

ACTIONS: Registry[type[Action]] = Registry(
    "expctl.actions", {name: f"expctl.actions.{name}:{cls}" for name, cls in _BUILT_IN.items()}
)

ALIASES = {
    "trainRNN": "train",
    "eval": "test",
    "SVD": "svd",
    "dumpNodes": "dump_nodes",
    "dumpNode": "dump_nodes",
    "dumpnode": "dump_nodes",
    "createLabelMap": "create_label_map",
    "writeWordAndClass": "write_word_and_class",
    "convertdbn": "convert_dbn",
    "exportdbn": "export_dbn",
}
"""CNTK's spellings."""
