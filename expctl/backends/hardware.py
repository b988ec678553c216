"""The devices that a backend finds, as plain values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    capability: str
    memory_bytes: int | None

    def __str__(self) -> str:
        memory = f", {self.memory_bytes / 2**30:.1f} GiB" if self.memory_bytes else ""
        return f"{self.index}: {self.name} (compute capability {self.capability}{memory})"


@dataclass(frozen=True)
class Hardware:
    """What this process computes on."""

    tensorflow: str
    threads: int
    gpu: int | None
    """The index of the GPU in use, or None for the CPU."""
    gpus: tuple[Gpu, ...]
