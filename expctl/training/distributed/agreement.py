"""What the ranks of a training must agree on: what they train, and when and why they stop."""

from collections.abc import Sequence

from expctl.core.errors import ExpctlError
from expctl.core.signals import StopRequest
from expctl.parallel.communicator import Communicator
from expctl.parallel.faults import RankError
from expctl.training.checkpoints.identity import Identity
from expctl.training.state import Progress


def check_alike(own: Identity, ranks: Communicator) -> None:
    """Fail on a rank whose training is not rank 0's: hosts may hold other files under one path."""
    first = ranks.broadcast(own)
    if differing := [key for key in own if own[key] != first.get(key)]:
        raise ExpctlError(f"not the same as on rank 0: {', '.join(differing)}")


def agreed_signal(stop: StopRequest, ranks: Communicator) -> int:
    """The number of a signal that any rank has had, or 0."""
    return max(ranks.gather_all(stop.number))


def divergence(progress: Progress, ranks: Communicator, first_on: Sequence[int]) -> RankError:
    """The error of an epoch that left the criterion or a parameter not finite."""
    what = "A parameter is no longer finite"
    if progress.diverged:
        what = "The training criterion is not a number (NAN) or is infinite"
    where = ", on every rank" if ranks.size > 1 else ""
    if 0 < len(first_on) < ranks.size:
        where = f", first on rank{'s' * (len(first_on) > 1)} {', '.join(map(str, first_on))}"
    kept = f" The checkpoint of epoch {progress.epoch} is kept." if progress.epoch else ""
    return RankError(
        f"{what} in epoch {progress.epoch + 1}{where}. Try a lower learning rate, "
        f"sgd.clip_threshold, or normalize() on the inputs.{kept}"
    )
