"""Fuzzes one parser with atheris: `python -m tests.fuzz PARSER FOLDER [CPU-SECONDS]`.

An input that ends in anything but an `ExpctlError`, or is slow, is kept in `FOLDER/found` with its
traceback, once for each place in the code. Later runs start from `FOLDER/corpus` and those inputs.
"""

import logging
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import atheris

from expctl.core.errors import ExpctlError
from tests.fuzz.mutations import mutated
from tests.fuzz.parsers import PARSERS, NoInput

MEMORY, SECONDS = 3 << 30, 3
"""For one input."""


class Slow(BaseException):
    pass


def slow(_number, _frame):
    raise Slow


def keep(error, data, folder):
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if "/expctl/" in frame.filename] or frames
    name = f"{type(error).__name__}-{Path(last[-1].filename).stem}-{last[-1].lineno}"
    if not (folder / name).exists():
        (folder / name).write_bytes(data)
        text = "".join(traceback.format_exception(error))
        (folder / f"{name}.txt").write_text(text, errors="backslashreplace")


def modules_outside(packages):
    """atheris includes only whole distributions, but excludes single modules."""
    root = Path(__file__).parents[2]
    paths = (path.relative_to(root).with_suffix("") for path in root.glob("expctl/**/*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return [name for name in names if not name.startswith(tuple(packages))]


def main(name, folder, seconds="45"):
    parser, counts = PARSERS[name], Counter()
    corpus, found = (Path(folder, part).absolute() for part in ("corpus", "found"))
    for each in (corpus, found):
        each.mkdir(parents=True, exist_ok=True)
    for earlier in found.iterdir():
        earlier.unlink() if earlier.suffix == ".txt" else earlier.rename(corpus / earlier.name)
    work = tempfile.TemporaryDirectory(dir=folder)
    os.chdir(work.name)
    os.environ |= {"EXPCTL_CACHE": str(Path("cache").absolute()), "HF_HUB_OFFLINE": "1"}
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    with atheris.instrument_imports(include=["expctl"], exclude=modules_outside(parser.modules)):
        for number, seed in enumerate(seeds := list(parser.seeds())):
            parser.read(seed)
            (corpus / f"seed{number}").write_bytes(seed)
    signal.signal(signal.SIGVTALRM, slow)
    end = time.process_time() + float(seconds)

    def attempt(data):
        if time.process_time() > end:
            print(f"{name}: {counts.total()} inputs, {dict(counts)}", flush=True)
            work.cleanup()
            os._exit(bool(counts["crashed"]))
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
            parser.read(data)
            counts["read"] += 1
        except NoInput:
            pass
        except ExpctlError:
            counts["refused"] += 1
        except BaseException as error:  # A panic of a library in Rust is no `Exception`.
            counts["crashed"] += 1
            keep(error, data, found)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def mutate(data, most, seed):
        chance = random.Random(seed)
        if chance.random() < 0.4:  # The corpus fills with inputs that are refused early.
            data = chance.choice(seeds)
        return (mutated(data, chance) or atheris.Mutate(data, most))[:most]

    flags = ["-max_len=40000", "-mutate_depth=2", "-verbosity=0", f"-artifact_prefix={found}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], attempt, custom_mutator=mutate)
    atheris.Fuzz()


main(*sys.argv[1:])
