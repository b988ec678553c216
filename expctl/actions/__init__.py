"""What a command can do: one module or package for each action."""

from expctl.actions.base import Action
from expctl.core.plugins import Registry

_BUILT_IN = {
    "train": "train.action:Train",
    "adapt": "adapt:Adapt",
    "test": "test:Test",
    "cv": "cv:CrossValidate",
    "write": "write.action:Write",
    "generate": "generate:Generate",
    "edit": "edit.action:Edit",
    "svd": "svd:Svd",
    "ensemble": "ensemble:Ensemble",
    "dump_nodes": "dump_nodes:DumpNodes",
    "plot": "plot:Plot",
    "create_label_map": "create_label_map:CreateLabelMap",
    "write_word_and_class": "write_word_and_class:WriteWordAndClass",
    "convert_dbn": "dbn.convert:ConvertDbn",
    "export_dbn": "dbn.export:ExportDbn",
    "devtest": "devtest:DevTest",
    "bnstat": "bnstat:BnStat",
    "export": "export.action:Export",
}

ACTIONS: Registry[type[Action]] = Registry(
    "expctl.actions", {name: f"expctl.actions.{place}" for name, place in _BUILT_IN.items()}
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
