"""A small regression to train from the command line, and the same training in NumPy."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from expctl.graph.model import load_model

_random = np.random.default_rng(0)
X = _random.normal(size=(22, 3))
Y = X @ _random.normal(size=(3, 2)) + _random.normal(0, 0.3, (22, 2))
W = np.array([[0.5, -0.25], [0.125, 0.75], [-1, 0.5]])


def write_ctf(path, **streams):
    """Each stream has one array for each record: a sample, or a sequence of them."""
    lines = []
    for number, record in enumerate(zip(*streams.values(), strict=True)):
        parts = {name: np.atleast_2d(x) for name, x in zip(streams, record, strict=True)}
        for step in range(max(map(len, parts.values()))):
            present = {name: x[step].tolist() for name, x in parts.items() if step < len(x)}
            cells = (f"|{name} {' '.join(map(repr, x))}" for name, x in present.items())
            lines.append(f"{number} {' '.join(cells)}\n")
    Path(path).write_text("".join(lines))


def merged(base, changes):
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    joined = base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in joined.items() if value is not ...}


def regression(**changes):
    """Write x.yaml and its data. `changes` are merged in, and `...` removes a key."""
    if not Path("train.ctf").exists():
        write_ctf("train.ctf", x=X, y=Y)
    config = {
        "command": "train",
        "run_dir": "out",
        "precision": "double",
        "reader": {
            "files": {"train": "train.ctf"},
            "shuffle": False,
            "streams": {"x": {"shape": [3]}, "y": {"shape": [2]}},
        },
        "network": {
            "nodes": {
                "W": f"parameter([3, 2], value={W.tolist()})",
                "z": "x @ W",
                "loss": "squared_error(z, y)",
            },
            "criterion": "loss",
        },
        "sgd": {"max_epochs": 3, "minibatch_size": 8, "learning_rate": 0.1},
    }
    Path("x.yaml").write_text(yaml.safe_dump(merged(config, changes), sort_keys=False))
    return "x.yaml"


def result(command="train", folder="out"):
    entries = json.loads(Path(folder, "results.json").read_text())["results"]
    return next(entry for entry in entries if entry["command"] == command)


def losses(key="metrics", node="loss", folder="out"):
    return [epoch[key][node] for epoch in result(folder=folder)["epochs"]]


def tensors(name="model", folder="out"):
    return load_model(f"{folder}/{name}.safetensors").tensors


def model_bytes(folder="out", name="model"):
    return Path(folder, f"{name}.safetensors").read_bytes()


def loss_and_gradient(w, rows):
    """Both summed over the rows."""
    error = X[rows] @ w - Y[rows]
    return np.sum(error**2), 2 * X[rows].T @ error


def minibatches(size, count=22):
    return [np.arange(at, min(at + size, count)) for at in range(0, count, size)]


def plain_epoch(w, rate, size=8):
    """The weights after an epoch at a rate per sample, and the epoch's mean loss."""
    total = 0
    for rows in minibatches(size):
        loss, gradient = loss_and_gradient(w, rows)
        w, total = w - rate * gradient, total + loss
    return w, total / len(X)


@dataclass
class Learner:
    """One parameter's updates, as CNTK and the papers on Adam and AdaDelta define them."""

    w: np.ndarray
    keys: dict
    size: int = 8

    def __post_init__(self):
        self.v = self.a = self.d = self.s = np.zeros_like(self.w)
        self.t = self.k = 0

    def update(self, g, n, rate=None):
        get = self.keys.get
        rate = rate or get("learning_rate_per_sample") or get("learning_rate") / self.size
        m = get("momentum", 0) ** (n / self.size)
        if get("momentum_time_constant"):
            m = np.exp(-n / get("momentum_time_constant"))
        if limit := get("clip_threshold", 0) * n:
            by_norm = g * min(1, limit / np.linalg.norm(g))
            g = by_norm if get("clip_by") == "norm" else np.clip(g, -limit, limit)
        g = g + get("l2", 0) * n * self.w
        self.t += 1
        step = getattr(self, get("optimizer", "sgd"))(
            g, n, rate, m, 1 - m if get("unit_gain", True) else 1
        )
        w = self.w * (1 - rate * self.size * get("weight_decay", 0)) - step
        self.w = np.sign(w) * np.maximum(np.abs(w) - rate * get("l1", 0) * n, 0)

    def sgd(self, g, _n, rate, m, gain):
        self.v = m * self.v + gain * rate * g
        return self.v

    def nesterov(self, g, n, rate, m, gain):
        return m * self.sgd(g, n, rate, m, gain) + gain * rate * g

    def _scaled(self, u):
        return u / u.mean() if self.keys.get("normalize_multiplier", True) else u

    def adagrad(self, g, _n, rate, *_):
        self.a = self.a + g**2
        return rate * self._scaled(1 / np.sqrt(self.a + 1e-16)) * g

    def rmsprop(self, g, _n, rate, *_):
        get = self.keys.get
        if self.t == 1:
            self.a, self.d = g**2, 0.02
        self.a = get("rms_gamma", 0.99) * self.a + (1 - get("rms_gamma", 0.99)) * g**2
        grown = np.minimum(self.d * get("rms_increase", 1.2), get("rms_max", 10))
        shrunk = np.maximum(self.d * get("rms_decrease", 0.75), get("rms_min", 0.1))
        self.d, self.s = np.where(self.s * np.sign(g) > 0, grown, shrunk), np.sign(g)
        return rate * self._scaled(self.d / np.sqrt(self.a + 1e-6)) * g

    def fsadagrad(self, g, n, rate, m, gain):
        beta = np.exp(-n / self.keys.get("variance_time_constant", 720_000))
        self.k, self.a = beta * self.k + (1 - beta) * n, beta * self.a + (1 - beta) * g**2
        factor = np.minimum(10, self.keys.get("target_denominator", 1) * np.sqrt(self.k / self.a))
        self.v = m * self.v + gain * factor * g
        return rate * self.v

    def adam(self, g, n, rate, *_):
        first, second = self.keys.get("beta1", 0.9), self.keys.get("beta2", 0.999)
        self.v = first * self.v + (1 - first) * g / n
        self.a = second * self.a + (1 - second) * (g / n) ** 2
        deviation = np.sqrt(self.a / (1 - second**self.t)) + self.keys.get("epsilon", 1e-8)
        return rate * self.size * self.v / (1 - first**self.t) / deviation

    def adadelta(self, g, n, rate, *_):
        rho, epsilon = self.keys.get("rho", 0.95), self.keys.get("epsilon", 1e-6)
        self.a = rho * self.a + (1 - rho) * (g / n) ** 2
        delta = g / n * np.sqrt((self.d + epsilon) / (self.a + epsilon))
        self.d = rho * self.d + (1 - rho) * delta**2
        return rate * self.size * delta
