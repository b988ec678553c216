"""The top-level keys of an experiment that are not sections or command blocks."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from expctl.core.options import FilePath, Options

Precision = Literal["float", "double", "mixed"]


class Settings(Options):
    """What holds for the whole run."""

    name: str = "experiment"
    """Names the run's folder and its row in `expctl runs`. Default: the file's name."""
    seed: int = Field(default=1, ge=0, lt=2**63)
    """Decides initial values, shuffling, dropout and noise. The split has its own."""
    run_dir: FilePath | None = None
    """The run's folder. Default: a new one under `outputs/<name>/`."""
    precision: Precision = "float"
    """The type of all arithmetic. `mixed` computes products in 16 bits and keeps float weights."""
    device: Literal["auto", "cpu"] | NonNegativeInt = "auto"
    """Where to compute: `cpu`, a GPU's index, or `auto` for a GPU if there is one."""
    cpu_threads: int = 0
    """Threads per process. 0 is this process's share of the cores; -n leaves n cores free."""
    deterministic: bool = True
    """Use only kernels that repeat bit for bit."""
    make_mode: bool = True
    """Continue training from the last checkpoint beside `model_path`; false starts afresh."""
    parallel_train: bool | None = None
    """Train on all MPI ranks together. Default: true under an MPI launcher."""
    ranks: PositiveInt | None = None
    """Launch this many MPI ranks on this host."""
    progress_tracing: bool = False
    """Print CNTK's `PROGRESS` and `EVALERR` lines on standard output."""
    timestamping: bool = False
    """Begin each log line with the date and time."""
    trace_level: NonNegativeInt = 0
    """Above 0, also log the start of each epoch and spans of minibatches."""
    stderr: FilePath | None = None
    """Send standard error to `<stderr>_<commands>.log`."""
    done_file: FilePath | None = None
    """A file to write when every command has succeeded."""
    objective: str | None = None
    """What a sweep ranks trials by: `validation.<metric>` or `<command>.<metric>`."""
    profile: bool = False
    """Report where the time went: reading, compiling, stepping, communicating, saving."""

    @field_validator("device", mode="before")
    @classmethod
    def _gpu_by_index(cls, device: object) -> object:
        if isinstance(device, str) and ("gpu" in device.lower() or "cuda" in device.lower()):
            raise ValueError("for a GPU write its index, as in device=0; auto takes one if it can")
        return device


def stored_type(precision: Precision) -> str:
    """The NumPy type in which parameters and data are kept."""
    return "float64" if precision == "double" else "float32"
