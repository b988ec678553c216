"""How a gradient changes a parameter: optimisers, and the transforms that chain with them.

Formulas are written with the functions of `base.Maths`, so nothing here loads TensorFlow.
"""

from expctl.core.plugins import Registry
from expctl.optim.base import Optimizer

OPTIMIZERS: Registry[type[Optimizer]] = Registry(
    "expctl.optimizers",
    {
        "sgd": "expctl.optim.sgd:Sgd",
        "nesterov": "expctl.optim.sgd:Nesterov",
        "adagrad": "expctl.optim.adagrad:Adagrad",
        "rmsprop": "expctl.optim.rmsprop:RmsProp",
        "fsadagrad": "expctl.optim.fsadagrad:FsAdagrad",
        "adam": "expctl.optim.adam:Adam",
        "adamw": "expctl.optim.adam:AdamW",
        "muon": "expctl.optim.muon:Muon",
        "adadelta": "expctl.optim.adadelta:Adadelta",
    },
)
