"""Running a model over a data set without changing it."""

from dataclasses import dataclass, field

from expctl.core.settings import Precision
from expctl.parallel.communicator import Communicator


@dataclass(frozen=True)
class Evaluation:
    precision: Precision = "float"
    communicator: Communicator = field(default_factory=Communicator)
