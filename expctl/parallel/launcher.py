"""MPI launchers: joining the ranks that one has started, and finding one to start some."""

import os
import re
import shutil
import sysconfig
import time
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from expctl.core.errors import Refusal

if TYPE_CHECKING:
    from expctl.parallel.communicator import Communicator

_OPEN_MPI, _PMI, _SLURM = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
_RANK_BY_SIZE = {_OPEN_MPI: "OMPI_COMM_WORLD_RANK", _PMI: "PMI_RANK", _SLURM: "SLURM_PROCID"}
_THIS_HOST = {"HYDRA_LAUNCHER": "fork", "OMPI_MCA_ras": "^slurm", "OMPI_MCA_plm": "^slurm"}
"""In a Slurm job, a launcher would otherwise ask srun for a node called localhost."""
_INSTALL = "install expctl with its mpi extra"


def launched_as() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, as its launcher's variables have them."""
    env = os.environ
    names = next((pair for pair in _RANK_BY_SIZE.items() if env.get(pair[0], "").isdecimal()), None)
    if names is None:
        return None
    size, rank = int(env[names[0]]), env.get(names[1], "")
    # srun also starts shells and single commands, which may want ranks of their own.
    by_srun = _SLURM in env and _OPEN_MPI not in env and "MPI_LOCALNRANKS" not in env
    if by_srun and (size == 1 or "SLURM_PTY_PORT" in env):
        return None
    return int(rank) if rank.isdecimal() else 0, size


@cache
def join() -> "Communicator":
    """All the ranks under a launcher, or else this process alone."""
    from expctl.parallel.communicator import Communicator

    if (place := launched_as()) is None:
        return Communicator()
    rank, size = place
    if problem := _start_mpi(size):
        if rank == 0:
            raise Refusal.of("ranks", problem)
        time.sleep(3)  # A launcher may end the job when one process fails: let rank 0 speak first.
        raise SystemExit(Refusal.exit_status)
    from expctl.parallel.mpi import MpiCommunicator

    return MpiCommunicator()


def _start_mpi(size: int) -> str | None:
    """What keeps this process from being one of `size` ranks, if anything does."""
    if by_open_mpi := _OPEN_MPI in os.environ:  # mpi4py would prefer the MPICH of the mpi extra.
        os.environ.setdefault("MPI4PY_LIBMPI", "libmpi.so.40")
    if "MPI_LOCALNRANKS" in os.environ and "PMI_FD" in os.environ:  # By MPICH's own mpiexec.
        for name in [name for name in os.environ if name.startswith("PMIX_")]:
            del os.environ[name]  # Of the srun that started its shell.
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        return f"MPI cannot start ({reason}); {_INSTALL}, or set MPI4PY_LIBMPI to the library"
    library = MPI.get_vendor()[0]
    if not (library == "MPICH" and (by_open_mpi or _extra_under_pmix())):  # It would abort.
        if not MPI.Is_initialized():
            with warnings.catch_warnings(action="ignore"):  # Of a mismatch, on every rank.
                MPI.Init_thread(MPI.THREAD_MULTIPLE)
        if MPI.COMM_WORLD.size == size:
            return None
    return (
        f"the launcher does not match the MPI library ({library}): of its {size} processes, each "
        f"believes that it is rank 0. Use that library's mpiexec, ranks={size} or srun --mpi=pmi2, "
        "or set MPI4PY_LIBMPI to the launcher's library"
    )


def _extra_under_pmix() -> bool:
    """The MPICH of the mpi extra does not speak PMIx, though a cluster's own may."""
    if "PMIX_RANK" not in os.environ or "MPI4PY_LIBMPI" in os.environ:
        return False
    from importlib.metadata import distributions

    return any(distributions(name="mpich"))


def mpiexec(ranks: int) -> list[str]:
    """The start of a command line that runs so many ranks on this host, each free of any core."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which("mpiexec", path=folders)
    if program is None or find_spec("mpi4py") is None:
        raise Refusal.of("ranks", f"several ranks need mpi4py and mpiexec; {_INSTALL}")
    return [program, "-n", str(ranks), "-host", f"localhost:{ranks}", "-bind-to", "none"]


def mpiexec_environment() -> dict[str, str]:
    """The environment for `mpiexec`, whose ranks must not report to a launcher that started us."""
    own = {k: v for k, v in os.environ.items() if not re.match("PMIX?_(?!MCA_)", k)}
    return own | _THIS_HOST
