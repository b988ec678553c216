"""What the ranks of a training must agree on: what they train, and when they stop."""

from expctl.core.errors import ExpctlError
from expctl.core.signals import StopRequest
from expctl.parallel.communicator import Communicator
from expctl.training.checkpoints.identity import Identity


def check_alike(own: Identity, ranks: Communicator) -> None:
    """Fail on a rank whose training is not rank 0's: hosts may hold other files under one path."""
    first = ranks.broadcast(own)
    if differing := [key for key in own if own[key] != first.get(key)]:
        raise ExpctlError(f"not the same as on rank 0: {', '.join(differing)}")


def agreed_signal(stop: StopRequest, ranks: Communicator) -> int:
    """The number of a signal that any rank has had, or 0."""
    return max(ranks.gather_all(stop.number))
