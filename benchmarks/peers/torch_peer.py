"""Train a benchmark workload with a PyTorch loop (no DataLoader) and print its speed."""

import time

import common
import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Tagger(nn.Module):
    """Takes padded [time, batch] word ids; returns logits for the real tokens only."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(common.WORDS, 150)
        self.lstm = nn.LSTM(150, 300)
        self.out = nn.Linear(300, common.SLOTS)

    def forward(self, words):
        return self.out(self.lstm(self.embed(words.clamp(min=0)))[0][words >= 0])


class GruTagger(nn.Module):
    """The same with a GRU written by hand, whose input is projected before the loop."""

    def __init__(self):
        super().__init__()
        self.given = nn.Sequential(nn.Embedding(common.WORDS, 100), nn.Linear(100, 600))
        self.gates = nn.Linear(200, 400, bias=False)
        self.candidate = nn.Linear(200, 200, bias=False)
        self.out = nn.Linear(200, common.SLOTS)

    def step(self, for_gates, for_candidate, before):
        reset, update = torch.sigmoid(for_gates + self.gates(before)).chunk(2, 1)
        return torch.lerp(
            torch.tanh(for_candidate + self.candidate(reset * before)), before, update
        )

    def forward(self, words):
        states = [torch.zeros(words.shape[1], 200)]
        for given in zip(*self.given(words.clamp(min=0)).split([400, 200], 2), strict=True):
            states.append(self.step(*given, states[-1]))
        return self.out(torch.stack(states[1:])[words >= 0])


class BothWaysTagger(nn.Module):
    """Packed, since padding would reach the real words of the backward direction."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(common.WORDS, 100)
        self.rnn = nn.RNN(100, 128, bidirectional=True)
        self.out = nn.Linear(256, common.SLOTS)

    def forward(self, words):
        real, x = words >= 0, self.embed(words.clamp(min=0))
        packed = pack_padded_sequence(x, real.sum(0), enforce_sorted=False)
        return self.out(pad_packed_sequence(self.rnn(packed)[0])[0][real])


class DenseBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.path = nn.Sequential(
            nn.LayerNorm(128), nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)
        )

    def forward(self, x):
        return x + self.path(x)


class TransformerBlock(nn.Module):
    def __init__(self, width=common.WIDTH):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.mix = nn.Linear(width, width, bias=False)
        self.path = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        parts = self.project(x).unflatten(2, (3, common.HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        return x + self.path(x)


class Gpt(nn.Module):
    """Takes [batch, time] tokens; returns a row of logits for each."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, common.WIDTH)))
            for rows in (common.TOKENS, common.STEPS)
        )
        blocks = [TransformerBlock() for _ in range(common.LAYERS)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(common.WIDTH))

    def forward(self, text):
        x = nn.functional.embedding(text, self.tokens) + self.positions
        return self.body(x).flatten(0, 1) @ self.tokens.T


def unit(channels, filters, size, stride):
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


class Block(nn.Module):
    def __init__(self, channels, filters, stride):
        super().__init__()
        self.path = nn.Sequential(
            unit(channels, filters, 3, stride), nn.ReLU(), unit(filters, filters, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else unit(channels, filters, 1, stride)

    def forward(self, x):
        return torch.relu(self.shortcut(x) + self.path(x))


def build(workload):
    if workload == "A":
        return nn.Sequential(
            nn.Linear(2, 50), nn.Sigmoid(), nn.Linear(50, 50), nn.Sigmoid(), nn.Linear(50, 2)
        )
    if workload == "B":
        return nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))
    if workload == "C":
        return nn.Sequential(
            nn.Conv2d(1, 16, 5, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(32 * 7 * 7, 64),
            nn.ReLU(),
            nn.Linear(64, 10),
        ).to(memory_format=torch.channels_last)
    if workload == "E":
        return nn.Sequential(
            unit(1, 16, 3, 1),
            nn.ReLU(),
            Block(16, 16, 1),
            Block(16, 32, 2),
            Block(32, 64, 2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(64, 10),
        ).to(memory_format=torch.channels_last)
    if workload == "G":
        blocks = [DenseBlock() for _ in range(3)]
        return nn.Sequential(nn.Linear(784, 128), *blocks, nn.LayerNorm(128), nn.Linear(128, 10))
    return {"D": Tagger, "F": GruTagger, "H": BothWaysTagger, "T": Gpt}[workload]()


@torch.inference_mode()
def infer(args, model, data):
    x, y = torch.from_numpy(data["x"]), torch.from_numpy(data["y"]).long()
    x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x

    def predict(size):
        return torch.cat([model(part) for part in x.split(size)])

    def score(size):
        logits = predict(size)
        return nn.functional.cross_entropy(logits, y).item(), (logits.argmax(1) != y).sum().item()

    common.report_inference(len(y), score, lambda size: predict(size).numpy(), args.infer)


def minibatch_source(args, data):
    """Return a function that yields one reshuffled epoch of (inputs, labels)."""
    x, y = torch.from_numpy(data["x"]), torch.from_numpy(data["y"]).long()
    if x.ndim == 4:
        x = x.permute(0, 3, 1, 2)
    if args.workload not in common.TAGGERS:
        return lambda: (
            (x[i], y[i].flatten())
            for i in torch.randperm(len(y)).split(common.MINIBATCH[args.workload])
        )
    lengths, rng = data["lengths"], np.random.RandomState(0)
    words, slots = x.split(lengths.tolist()), y.split(lengths.tolist())

    def epoch():
        for batch in common.sentence_batches(lengths, rng, args.by_length):
            inputs, labels = (
                pad_sequence([s[i] for i in batch], padding_value=-1) for s in (words, slots)
            )
            yield inputs, labels[labels >= 0]

    return epoch


def optimizer_for(workload, weights):
    if workload == "T":
        return torch.optim.AdamW(
            weights, common.ADAMW_RATE, weight_decay=common.WEIGHT_DECAY, fused=True
        )
    return torch.optim.SGD(weights, common.LEARNING_RATE[workload], common.MOMENTUM)


def main():
    parser = common.argument_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    args = parser.parse_args()
    data = common.load(args.data)
    torch.manual_seed(0)
    model = build(args.workload)
    for table in (m for m in model.modules() if isinstance(m, nn.Embedding)):
        nn.init.uniform_(table.weight, -0.05, 0.05)  # As the others start, for a like loss.
    if args.compile and args.workload == "F":
        model.step = torch.compile(model.step, dynamic=True)
    elif args.compile:
        model = torch.compile(model)
    if args.infer:
        infer(args, model.eval(), data)
        return
    weights = list(model.parameters())
    optimizer = optimizer_for(args.workload, weights)
    epoch, samples, seconds = minibatch_source(args, data), data["y"].size, []
    for _ in range(args.epochs):
        start, total_loss, errors = time.perf_counter(), 0.0, 0
        for inputs, labels in epoch():
            logits = model(inputs)
            loss = nn.functional.cross_entropy(logits, labels)
            optimizer.zero_grad()
            loss.backward()
            if args.workload == "T":
                nn.utils.clip_grad_norm_(weights, common.CLIP)
            optimizer.step()
            total_loss += loss.item() * len(labels)
            errors += (logits.argmax(1) != labels).sum().item()
        seconds.append(time.perf_counter() - start)
    common.report(samples, seconds, total_loss / samples, errors / samples)


if __name__ == "__main__":
    main()
