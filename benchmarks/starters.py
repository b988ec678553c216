"""`expctl init` on text and on forecasts, beside peers: `python benchmarks/starters.py FOLDER`.

FOLDER holds sms.csv.gz, temperatures.csv.gz and pollution.csv.gz; a name after it picks some.
The name `minilm` fine-tunes that model on the SMS table, which takes some minutes.
It needs pandas and scikit-learn. Each experiment runs as `init` wrote it, on one thread, and both
sides are scored here, on the rows that it wrote.

The peer for text is TF-IDF with logistic regression. It learns from the experiment's training and
validation rows together, with its regularisation chosen by cross-validation on those. The peer of
a forecast repeats the last known value. A forecast whose future has a gap is not scored.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

PRETRAINED = {"minilm": ("--from", "hf:sentence-transformers/all-MiniLM-L6-v2")}
FORECASTS = {"temperatures": ("Temp", [1, 7]), "pollution": ("pm2.5", [1, 24])}


def ours(path, *flags):
    """The predictions by the table's row from 0, and the CPU seconds of `init` and the run."""
    with tempfile.TemporaryDirectory() as folder:
        before = sum(os.times()[2:4])
        run = ["t.yaml", "run_dir=run", "cpu_threads=1"]
        for words in (["init", path.resolve(), "-o", "t.yaml", *flags], run):
            done = subprocess.run(
                [sys.executable, "-m", "expctl", *words],
                cwd=folder,
                env=os.environ | {"EXPCTL_CACHE": f"{folder}/cache"},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                sys.exit(done.stderr)
        written = pd.read_csv(f"{folder}/run/write.csv")
    predictions = written.set_index(written["row"] - 1).filter(like="prediction")
    return predictions, sum(os.times()[2:4]) - before


def spam(path, *flags):
    predicted, seconds = ours(path, "--label", "label", *flags)
    table = pd.read_csv(path, keep_default_na=False)
    train, test = table.drop(predicted.index), table.loc[predicted.index]
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(max_iter=1000))
    peer = GridSearchCV(pipeline, {"logisticregression__C": [1, 10, 100, 1000]}, scoring="f1_macro")
    answers = predicted["prediction"], peer.fit(train["text"], train["label"]).predict(test["text"])
    own, theirs = (f1_score(test["label"], answer, pos_label="spam") for answer in answers)
    yield "F1 of spam", len(test), own, theirs, seconds


def forecasts(path, label, horizons):
    values = pd.read_csv(path)[label]
    for horizon in horizons:
        predicted, seconds = ours(path, "--label", label, "--forecast", str(horizon))
        now = predicted.index.to_numpy()[:, None]
        truth = values.to_numpy()[now + np.arange(1, horizon + 1)]
        errors = predicted.to_numpy() - truth, values.ffill().to_numpy()[now] - truth
        known = np.isfinite(truth).all(axis=1)
        errors, count = tuple(error[known] for error in errors), known.sum()
        yield f"MAE, next {horizon}", count, *(abs(e).mean() for e in errors), seconds
        yield f"RMSE, next {horizon}", count, *((e**2).mean() ** 0.5 for e in errors), seconds


def main(folder, *names):
    print("| data | score | tested | expctl | peer | seconds |\n" + "|---" * 6 + "|")
    for name in names or ["sms", *FORECASTS]:
        if name in FORECASTS:
            rows = forecasts(Path(folder, f"{name}.csv.gz"), *FORECASTS[name])
        else:
            rows = spam(Path(folder, "sms.csv.gz"), *PRETRAINED.get(name, ()))
        for score, count, own, peer, seconds in rows:
            found = f"{count:,} | {own:#.3g} | {peer:#.3g} | {seconds:.0f}"
            print(f"| {name} | {score} | {found} |", flush=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"The largest process took {peak * 1024 / 1e9:.2f} GB.")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
