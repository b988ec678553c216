"""Greedy generation from distilgpt2, beside transformers with its cache.

    python benchmarks/generation.py PYTHON

PYTHON has torch and transformers. Both sides load the model and warm up, and then take turns at
continuing one prompt; a figure is the best of the turns. Then expctl alone continues longer
prompts, which shows how the cost of a token grows with its context.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import expctl
from expctl.cli.main import main as command_line

MODEL = "distilbert/distilgpt2"
PEER = Path(__file__).parent / "peers" / "generation_peer.py"
PROMPT, NEW_TOKENS, TURNS = [818, 1248, 3559, 11, 47395, 6706, 75, 558], 64, 3
CONTEXTS, STEPS = (8, 240, 960), 48


def imported():
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        if command_line(["import", f"hf:{MODEL}", "-o", f"{folder}/m.yaml"]):
            raise RuntimeError(f"{MODEL} could not be imported")
        return expctl.load_model(f"{folder}/m.safetensors")


def seconds_for(model, prompt, count):
    start = time.perf_counter()
    (result,) = model.generate(prompt, max_length=count, end=False)
    assert len(result.tokens) == count
    return time.perf_counter() - start


def compare(python, model=None):
    """The tokens in a second of each side."""
    command = [python, PEER, MODEL, *map(str, [NEW_TOKENS, *PROMPT])]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        model, turns = model or imported(), []
        seconds_for(model, PROMPT, 4)
        peer.stdout.readline()  # It is ready.
        for _ in range(TURNS):
            print(file=peer.stdin, flush=True)
            turns.append((float(peer.stdout.readline()), seconds_for(model, PROMPT, NEW_TOKENS)))
    theirs, ours = (NEW_TOKENS / min(side) for side in zip(*turns, strict=True))
    return {"expctl": ours, "transformers": theirs}


def token_seconds(model, context):
    """The time of one more token after so many, without that of reading them."""
    prompt = (PROMPT * context)[:context]
    reading, both = (min(seconds_for(model, prompt, n) for _ in range(2)) for n in (1, 1 + STEPS))
    return (both - reading) / STEPS


def main(python):
    model = imported()
    for side, rate in compare(python, model).items():
        print(f"| {side} | {rate:.1f} tokens/s |", flush=True)
    for context in CONTEXTS:
        print(f"| after {context} | {1000 * token_seconds(model, context):.1f} ms |", flush=True)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
