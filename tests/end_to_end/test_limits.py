"""Each limit is in the manual, and what is past it is refused in little time and memory."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def processes():
    started = []
    yield started
    for process in started:
        process.communicate()


@pytest.fixture
def refused(processes):
    """The refusal of a command line, from one capped process that serves until it dies."""

    def run(*arguments, length=2000):
        if not processes or processes[-1].poll() is not None:
            command = [sys.executable, Path(__file__).with_name("capped.py")]
            threads = {"OPENBLAS_NUM_THREADS": "1"}  # Each one reserves memory.
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes.append(subprocess.Popen(command, env=os.environ | threads, **pipes))
        process = processes[-1]
        request = {"folder": str(Path.cwd()), "arguments": arguments}
        print(json.dumps(request), file=process.stdin, flush=True)
        answer = process.stdout.readline()
        assert answer, f"ended with status {process.wait()}"
        status, message = json.loads(answer)
        assert status == 2 and len(message) < length, message[:2000]
        assert not Path("outputs").exists()
        return message

    return run


def variables(lines):
    return "vars:\n" + "".join(f"  {line}\n" for line in lines)


def network(node, macros=None):
    section = {"macros": macros or {}, "nodes": {"big": node}}
    return f"train: {json.dumps({'network': section})}"


def listed(item, count):
    return f"[{', '.join([item] * count)}]"


ALIASES = ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]
TEXTS = ["a0: text", *(f"a{n + 1}: ${{vars.a{n}}}${{vars.a{n}}}" for n in range(40))]
DOUBLING = {"f0(a)": "a"} | {f"f{n + 1}(a)": f"f{n}(f{n}(a))" for n in range(40)}
CHAIN = [*(f"a{n}: ${{vars.a{n + 1}}}" for n in range(1000)), "a1000: 1"]

# Lines to add to an experiment, and words of its refusal.
EXPERIMENTS = {
    "size": (variables(["a: " + "x" * 4_000_001]), "larger than 4 MB"),
    "aliases": (variables(ALIASES), "larger than 4 MB"),
    "interpolations": (variables(TEXTS), "larger than 4 MB"),
    "nesting": ("vars: " + "[" * 50 + "]" * 50, "50 levels"),
    "endless nesting": ("vars: " + "[" * 10**6, "nest"),
    "own alias": ("vars: &a [*a]", "50 levels"),
    "chain": (variables(CHAIN), "50 levels"),
    "long value": (variables(["a: ${seed}" + "x" * 20_000]), "20,000 characters"),
    "defaults": ("defaults: " + listed("a", 1001), "1,000 entries"),
    "length": (network("x" + " " * 10**6 + "+ x"), "1,000,000 characters"),
    "sum": (network("x" + " + x" * 150), "150 deep"),
    "long sum": (network("x" + " + x" * 10**5), "too deeply"),
    "brackets": (network("(" * 10**5 + "x" + ")" * 10**5), "nested"),
    "recursion": (network("f(x)", {"f(a)": "f(a)"}), "150 deep"),
    "macros": (network("f40(x)", DOUBLING), "50,000 times"),
    "ops": (network(listed("f(x)", 51), {"f(a)": listed("-a", 1000)}), "50,000 ops"),
    "steps": (network(listed("f()", 1000), {"f()": listed("0", 1000)}), "1,000,000 steps"),
    "axes": (network(f"parameter({[1] * 8})"), "limit is 7"),
    "sample": (network("parameter([65536, 32768])"), "2,147,483,647"),
    "parameters": (network(listed("parameter([2000000000])", 5) + "[0]"), "is 10,000,000,000"),
    "schedule": ("train: {sgd: {momentum: '0" + ":0" * 10**5 + "'}}", "100,000 entries"),
    "epochs": ("train: {sgd: {max_epochs: 1000001}}", "at most 1,000,000,"),
    "epoch size": ("train: {sgd: {epoch_size: 1000000001}}", "at most 1,000,000,000"),
}


@pytest.mark.parametrize("case", EXPERIMENTS)
def test_an_experiment(refused, tiny, case):
    lines, words = EXPERIMENTS[case]
    assert words in refused(tiny(lines))


@pytest.mark.parametrize(
    "keys",
    [
        ["seed=range(1,1000000000000)"],
        ["seed=range(1,1001)", "sgd.max_epochs=range(1,1001)", "network.vars.hidden=range(1,1001)"],
        ["seed=1,2", "sweep.method=random", "sweep.trials=10001"],
    ],
)
def test_a_sweep(refused, tiny, keys):
    assert re.search(r"(limit is|at most) 10,000\b(?!,0)", refused("-m", tiny(), *keys))


@pytest.mark.parametrize("size", [10**8 + 1, 2**63])
def test_a_models_header(refused, tiny, size):
    with Path("m.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", size) + b"{")
        file.truncate(10**8 + 100)
    assert "header too large" in refused(tiny(), "command=test", "model_path=m.safetensors")


def script(text):
    return f"""command = w ; w = [ action = write ; outputPath = o ; outputNodeNames = z
        reader = [ readerType = CNTKTextFormatReader ; file = f
            input = [ x = [ dim = 1 ; format = dense ] ] ]
        BrainScriptNetworkBuilder = {{ x = Input {{1}} ; {text} }} ]"""


TWICE = "f (n) = if n == 0 then 1 else f (n - 1) + f (n - 1)"
CNTK_CONFIGS = {
    "1,000,000 characters": "#" * 1_000_001,
    "200 files": script('include "own.bs"'),
    "100,000 steps": script(f"{TWICE} ; z = x * f (40)"),
    "3,000 deep": script("f (n) = f (n) ; z = f (x)"),
    "10,000 elements": script("z = x * Length (array [1..1000000000] (i => i))"),
}


@pytest.mark.parametrize("words", CNTK_CONFIGS)
def test_a_cntk_config(refused, words):
    Path("x.cntk").write_text(CNTK_CONFIGS[words])
    Path("own.bs").write_text('include "own.bs"')
    assert words in refused("import", "x.cntk")


STATED = {
    "limits": [
        *["4 MB", "50 levels", "20,000 characters", "`defaults` | 1,000 |", "100 MB"],
        *["1,000,000 characters", "| 150 |", "| 50,000 |", "| 1,000,000 |", "10¹⁰", "2³¹"],
        *["100,000 entries", "1,000,000 epochs", "| 10⁹ |"],
    ],
    "sweeps": ["10,000 trials"],
    "cntk": ["1,000,000 characters", "at most 200", "100,000 steps", "3,000", "10,000 elements"],
}


@pytest.mark.parametrize("page", STATED)
def test_the_manual_states_them(page):
    text = " ".join((DOCS / f"{page}.md").read_text().split())
    assert [words for words in STATED[page] if words not in text] == []


def test_a_long_run_of_digits_is_quickly_found_to_be_no_number(refused):
    Path("x.cntk").write_text(script("z = x").replace("dim = 1", f"dim = {'9' * 10**5}x"))
    assert "is not a" in refused("import", "x.cntk", length=200_000)
