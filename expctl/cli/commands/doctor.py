"""`expctl doctor`: what this machine has, and whether each of its devices trains."""

import os
from importlib import metadata

from expctl.backends import cuda
from expctl.backends.survey import Survey, survey
from expctl.cli.arguments import DoctorArguments
from expctl.cli.checkup import TOLERANCE, Training, trainings
from expctl.core.cores import usable_cores
from expctl.core.wording import counted
from expctl.runs.records import provenance

_VARIABLES = ("CUDA_VISIBLE_DEVICES", "XLA_FLAGS", "LD_LIBRARY_PATH")


def main(arguments: DoctorArguments) -> int:
    found = survey()
    for heading, text in _inventory(found):
        print(f"{heading:<10}{text}")
    problems = list(found.doubts)
    for doubt in problems:
        print(f"\n{doubt}")
    print(f"\n{'device':<8}{'network':<15}{'samples/s':>10}  result", flush=True)
    on_cpu: dict[str, Training] = {}
    devices: list[str | int] = ["cpu", *(gpu.index for gpu in found.gpus.values())]
    for device in devices:
        name = "CPU" if device == "cpu" else f"GPU {device}"
        for done in trainings(device):
            works, result = _verdict(done, on_cpu.setdefault(done.network, done))
            speed = "" if done.error else f"{done.samples_per_second:,.0f}"
            print(f"{name:<8}{done.network:<15}{speed:>10}  {result}", flush=True)
            problems += [] if works else [result]
    count = counted(len(problems), "problem")
    print(f"\nFound {count}." if problems else "\nEvery device trains.")
    return int(bool(problems))


def _inventory(found: Survey) -> list[tuple[str, str]]:
    host, driver = provenance.machine(), cuda.driver()
    versions = ", ".join(f"{name} {version}" for name, version in provenance.versions().items())
    rows = [
        ("software", versions),
        ("CPU", f"{host['processor']}; {len(usable_cores())} of {host['cores']} cores"),
        (
            "driver",
            f"NVIDIA's, for CUDA up to {driver.cuda}" if driver.cuda else "no NVIDIA driver",
        ),
    ]
    for card in driver.cards:
        usable = found.gpus.get(card.index)
        rows.append(("GPU", str(usable) if usable else f"{card.name}, which cannot be used"))
    if driver.cuda and not driver.cards:
        rows.append(("GPU", "the driver offers this process none"))
    installed = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    if packages := [f"{n} {v}" for n, v in sorted(installed.items()) if n.startswith("nvidia")]:
        rows.append(("packages", ", ".join(packages)))
    if found.cudnn:
        rows.append(("cuDNN", f"{found.cudnn} is loaded"))
    return rows + [("variable", f"{n}={os.environ[n]}") for n in _VARIABLES if n in os.environ]


def _verdict(done: Training, on_cpu: Training) -> tuple[bool, str]:
    """Whether the training worked, and that in words."""
    if done.error:
        return False, f"FAILED: {done.error}"
    if done is on_cpu or on_cpu.error:
        return (
            True,
            f"learns: the criterion goes from {done.criterion[0]:.2f} to {done.criterion[-1]:.2f}",
        )
    difference, ratio = done.difference(on_cpu), done.samples_per_second / on_cpu.samples_per_second
    if difference > TOLERANCE:
        return False, f"WRONG: the criterion is {difference:.2%} off the CPU's"
    return True, f"agrees with the CPU to {difference:.0e}, at {ratio:.2g} times its speed"
