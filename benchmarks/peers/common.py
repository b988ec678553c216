"""What the peer scripts share. Runs on Python 3.6, for CNTK."""

import argparse
import json
import time

import numpy as np

MINIBATCH = {"A": 25, "B": 64, "C": 64, "D": 256, "E": 64, "F": 256, "G": 128, "H": 256}
MINIBATCH["T"] = 12  # records
# On the mean loss.
LEARNING_RATE = {"A": 0.1, "B": 0.01, "C": 0.01, "D": 0.1, "E": 0.01, "F": 0.1, "G": 0.01, "H": 0.1}
MOMENTUM = 0.9
ADAMW_RATE, WEIGHT_DECAY, CLIP = 0.001, 0.01, 1.0  # for T
TOKENS, STEPS, WIDTH, HEADS, LAYERS = 65, 64, 128, 4, 4
TAGGERS = ("D", "F", "H")  # their minibatches count words
WORDS, SLOTS = 943, 129


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload", choices=sorted(MINIBATCH))
    parser.add_argument("data")
    parser.add_argument("epochs", type=int, help="at least 2: the first is timed apart")
    parser.add_argument("--by-length", action="store_true", help="batch sentences of like length")
    parser.add_argument("--infer", metavar="FILE", help="time scoring, and predicting into FILE")
    return parser


def load(path):
    """x and y; for sentences, their word and slot numbers end to end, and their lengths.

    Texts of one length are [records, steps].
    """
    data = np.load(path)
    if "x" in data:
        return dict(data)
    if (data["x.lengths"] == STEPS).all():
        return {name: data[name + ".indices"].reshape(-1, STEPS) for name in "xy"}
    return {"x": data["x.indices"], "y": data["y.indices"], "lengths": data["x.lengths"]}


def report_inference(samples, score, predict, path):
    """Print the best rates of scoring, and of predicting into a file, over several batch sizes."""

    def best_rate(work):
        seconds = []
        for size in (256, 256, 1024, 1024, 4096, 4096):
            start = time.perf_counter()
            work(size)
            seconds.append(time.perf_counter() - start)
        return samples / min(seconds)

    write = best_rate(lambda size: np.savez(path, z=predict(size)))
    print(json.dumps({"test": best_rate(score), "write": write}))


def split_sentences(flat, lengths):
    return np.split(flat, np.cumsum(lengths)[:-1])


def sentence_batches(lengths, rng, by_length=False):
    """One epoch's minibatches of about 256 tokens, as arrays of sentence indices."""
    order = rng.permutation(len(lengths))
    if by_length:
        order = order[np.argsort(lengths[order], kind="mergesort")]
    batch_number = (np.cumsum(lengths[order]) - 1) // MINIBATCH["D"]
    batches = np.split(order, np.flatnonzero(np.diff(batch_number)) + 1)
    return [batches[i] for i in rng.permutation(len(batches))]


def report(samples, epoch_seconds, loss, error):
    """Print one JSON line. The steady rate is that of the best epoch after the first."""
    print(
        json.dumps(
            {
                "samples_per_second": round(samples / min(epoch_seconds[1:])),
                "first_epoch_seconds": round(epoch_seconds[0], 3),
                "final_loss": round(float(loss), 4),
                "final_error": round(float(error), 4),
            }
        )
    )
