"""Imports pretrained models, and compares their outputs with those of transformers.

    python benchmarks/pretrained.py PYTHON [NAME ...]

PYTHON has torch, transformers and pillow. An error is the largest difference over the largest of
transformers' values. The exit status is 1 if one is above 1e-4, or if any tokens differ.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import expctl
from expctl.cli.main import main as command_line

MODELS = [
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
    "dslim/bert-base-NER",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
]
TEXT = "In 1843, Ada Lovelace wrote to Zürich that the engine"
TOLERANCE = 1e-4
PEER = Path(__file__).parent / "peers" / "transformers_peer.py"


def error(ours, theirs):
    return float(np.abs(np.reshape(ours, theirs.shape) - theirs).max() / np.abs(theirs).max())


def softmax(scores):
    return np.exp(scores - np.logaddexp.reduce(scores))


def numbers(table):
    """The columns of a node in a table of predictions."""
    return np.stack([table[name] for name in table.column_names if "." in name], axis=-1)


def compare(model, theirs, picture):
    """Each node's error. Texts and pictures also go through the model's own reader."""
    nodes = [name for name in ("hidden", "logits") if name in theirs]
    stream = "image" if "image" in theirs else "tokens"
    ours = model.predict(
        {stream: theirs[stream][None] if stream == "image" else [theirs[stream]]}, nodes
    )
    errors = {name: error(ours[name][0], theirs[name]) for name in nodes}
    if stream == "tokens":
        table = model.predict_records([{"tokens": TEXT}], ["hidden"])
        errors["hidden, from the text"] = error(numbers(table), theirs["hidden"])
    else:
        table = model.predict_records(picture, ["logits"])
        errors["probabilities, from the file"] = error(numbers(table), softmax(theirs["logits"]))
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("names", nargs="*", default=MODELS)
    arguments, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        spots = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
        Image.fromarray(spots).resize((400, 300)).save(folder / "picture.png")
        subprocess.run([arguments.python, PEER, folder, TEXT, *arguments.names], check=True)
        for number, name in enumerate(arguments.names):
            if command_line(["import", f"hf:{name}", "-o", str(folder / f"{number}.yaml")]):
                return 1
            model = expctl.load_model(folder / f"{number}.safetensors")
            theirs = dict(np.load(folder / f"{number}.npz"))
            for node, found in compare(model, theirs, folder / "picture.png").items():
                print(f"| {name} | {node} | {found:.1e} |", flush=True)
                failed |= not found <= TOLERANCE
            if "greedy" in theirs:
                (ours,) = model.generate(TEXT, max_length=len(theirs["greedy"]), end=False)
                same = list(ours.tokens) == theirs["greedy"].tolist()
                print(f"| {name} | greedy tokens | {'equal' if same else 'other'} |", flush=True)
                failed |= not same
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
