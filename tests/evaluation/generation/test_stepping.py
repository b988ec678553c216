"""Scores that come one token at a time are those that `write` gives for whole sequences."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy.special import log_softmax

from expctl.core.errors import Refusal
from expctl.core.streams import Stream
from expctl.evaluation.generation.generator import Generator
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.task import Task
from expctl.evaluation.scoring import Evaluation
from expctl.parallel.communicator import Communicator
from tests.backends.as_on_gpu import as_on_gpu, assert_suits_a_gpu
from tests.backends.computing import data_set, model_of, per_record, per_step, records

TOKENS, STEPS = 70, 7
BLOCKS = [
    "lstm({x}, 4, initial=fact)",
    "gru({x}, 4)",
    "tanh({x} + dense(past_value({me}, 2, shape=[4]), 4))",
    "{x} * past_value({y}, 3, initial=fact)",
    "attention({x}, {y}, heads=2, causal=true, dropout=0.5)",
    "attention({x}, {x}, heads=2, kv_heads=1, causal=true, window=3, rotary=true)",
    "tanh({x} + attend(past_value({me}, shape=[4]), {y}, {y}, causal=true))",
    "conv1d({x}, 4, 3, dilation=2, pad=causal)",
    "conv1d({x}, 4, 65, dilation=2, pad=causal)",
    "{x} + gather(parameter([9, 4], init=normal), sequence_position(next) + 2) * is_first({y})",
    "layer_norm({x}) + batch_norm(dropout({y}, 0.5)) + broadcast_as(fact, next)",
    "{x} + random_normal({y}) + random_uniform([4])",
    "{x} + attention({y}, memory, heads=2)",
    "{x} + attention({y}, memory, heads=2, kv_heads=1, causal=true, window=2)",
]


def random_network(random, kind, blocks):
    """The blocks in a random order. Some may read the label, up to a delay."""
    nodes = {"memory": "rnn(source, 4, reverse=true)", "fact": "last(memory) + facts"}
    beside = {"tagged": " + dense(future_value(beside), 4) * is_last(next)"}.get(kind, "")
    nodes["h0"] = f"embedding({'words' if kind == 'led' else 'past_value(next, 2)'}, 4){beside}"
    nodes["late"] = "embedding(next, 4) + h0"
    early, names = ["h0"], ["h0", "late"]
    for number, block in enumerate(random.permutation(blocks), 1):
        me, is_late = f"h{number}", random.random() < 0.4
        x, y = ("late", random.choice(names)) if is_late else (early[-1], random.choice(early))
        x, y = (y, x) if is_late and random.random() < 0.5 else (x, y)
        nodes[me] = block.format(x=x, y=y, me=me)
        nodes[f"seen{number}"] = f"past_value({me}) + {early[-1]}" if is_late else f"tanh({me})"
        early.append(f"seen{number}")
        names += [me, early[-1]]
    nodes["E"] = f"parameter([{TOKENS}, 4], init=normal)"
    nodes["z"] = f"({' + '.join(early)}) @ transpose(E)"
    return nodes | {"ce": "cross_entropy_with_softmax(next, z)"}


def streams_of(tokens, random, lengths=None):
    """`tokens` has the opening mark in its first column."""
    hot, count = np.eye(TOKENS)[tokens], len(tokens)
    lengths = lengths or [tokens.shape[1] - 1] * count
    read_as = {"name": "next", "reader": {"streams": {"next": {"next_of": "words"}}}}
    stream, column = per_step(
        [x[1 : n + 1] for x, n in zip(hot, lengths, strict=True)], sparse=True
    )
    return data_set(
        words=per_step([x[:n] for x, n in zip(hot, lengths, strict=True)], sparse=True),
        next=(Stream(stream.shape, True, "steps", read_as=read_as), column),
        beside=per_step([random.normal(size=(n, 2)) for n in lengths]),
        source=per_step([random.normal(size=(n, 3)) for n in (4, 1, 6)[:count]], "source_steps"),
        facts=per_record(random.normal(size=(count, 4))),
    )


def written(model, data):
    (found,) = Evaluation("double", seed=5).predict(model, data, ["z"], minibatch_size=1000)
    return [log_softmax(z, axis=1) for z in records(found.values["z"])]


@pytest.mark.parametrize(
    ("seed", "kind"), [(0, "led"), (1, "direct"), (2, "direct"), (3, "tagged")]
)
def test_random_causal_graphs(seed, kind):
    assert_steps_as_written(seed, kind, nullcontext())


@pytest.mark.slow
def test_a_gpu_generates_with_a_few_programs(monkeypatch):
    monkeypatch.setattr("expctl.backends.tf.stepping.filling._MEMORY_SIZES", (5, 8))
    programs = assert_steps_as_written(0, "led", as_on_gpu())
    folding, *compiled = programs
    assert folding.calls == 1 and len(compiled) <= 8
    for program in compiled:
        assert_suits_a_gpu(program)


def assert_steps_as_written(seed, kind, device):
    random = np.random.default_rng(seed)
    tokens = random.integers(TOKENS, size=(3, STEPS + 1))
    lengths = [STEPS, 4, 5] if kind == "tagged" else [STEPS] * 3
    data = streams_of(tokens, random, lengths)
    model = model_of(
        random_network(random, kind, BLOCKS[seed % 2 :: 2]), data.streams, criterion="ce"
    )
    expected = written(model, data)
    prompted, rows = {"led": 3, "direct": 2 * (seed % 2), "tagged": 0}[kind], np.arange(3)
    prompts = tokens[:, kind != "led" : prompted + 1]
    with device as programs:
        stepper = Generator(Task.of(model), "double").stepper
        state, logs = stepper.start(data, rows, prompts, 5, rows)
        for step in range(prompted, STEPS):
            np.testing.assert_allclose(logs, [expected[row][step] for row in rows], atol=1e-10)
            going = [at for at, row in enumerate(rows) if lengths[row] > step + 1]
            if going:
                picked = random.choice(going, 4)
                state, rows = stepper.pick(state, picked, same_records=False), rows[picked]
                state, logs = stepper.advance(state, tokens[rows, step + 1])
    return programs


def small_model(h, criterion="cross_entropy_with_softmax(next, z)", **more):
    data = streams_of(np.zeros((3, 2), int), np.random.default_rng(0))
    nodes = {"e": "embedding(words, 4)", "h": h, "z": f"dense(h, {TOKENS}, scale=5)"}
    return model_of(nodes | {"ce": criterion, **more}, data.streams, criterion="ce"), data


@pytest.mark.parametrize("led", [True, False])
def test_past_its_positions_a_model_reads_the_last_tokens(led):
    model, _ = small_model(
        "placed + attend(placed, placed, placed, causal=true)",
        e=f"embedding({'words' if led else 'past_value(next)'}, 4)",
        placed="e + embedding(one_hot(sequence_position(e), 4), 4)",
    )
    generator = Generator(Task.of(model), "double")
    options = GenerateOptions(prompt=(1, 2), max_length=8, method="sample")
    (found,) = generator.generate(options, None, 1)
    text = [1, 2, *found.tokens]
    windows = [text[max(at - 3 - led, 0) : at + 1] for at in range(2, 10)]
    windows = [window if led else [0, *window] for window in windows]
    hot = np.eye(TOKENS)
    data = data_set(
        words=per_step([hot[x[:-1]] for x in windows], sparse=True),
        next=per_step([hot[x[1:]] for x in windows], sparse=True),
    )
    total = sum(z[-1, x[-1]] for z, x in zip(written(model, data), windows, strict=True))
    assert found.log_probability == pytest.approx(total, abs=1e-10)
    with pytest.raises(Refusal, match="has 5 tokens, but the model has 4 positions"):
        generator.generate(GenerateOptions(prompt=(1, 2, 3, 4, 5)), None, 1)


class Rank(Communicator):
    """One of two ranks, which gets the other's results from a list."""

    def __init__(self, rank, gathered):
        self.rank, self.size, self.gathered = rank, 2, gathered

    def gather_all(self, value):
        self.gathered.append(value)
        return self.gathered * (len(self.gathered) == 2)


@pytest.mark.parametrize("keys", [{"method": "sample", "top_k": 5}, {"method": "beam"}])
def test_a_result_depends_on_neither_minibatch_nor_ranks(keys):
    model, data = small_model("e + attend(e, e, e, causal=true) + attention(e, source)")
    task, gathered = Task.of(model), []

    def generated(size, seed=1, ranks=None):
        options = GenerateOptions(
            prompt=(1,), count=2, end=end, max_length=6, minibatch_size=size, **keys
        )
        found = Generator(task, "double", ranks or Communicator()).generate(options, data, seed)
        return [(each.tokens, round(each.log_probability, 9)) for each in found]

    end = False
    end = generated(None)[0][0][2]
    whole = generated(None)
    generated(2, ranks=Rank(1, gathered))
    assert whole == generated(1) == generated(2, ranks=Rank(0, gathered))
    assert len(whole) == 6
    assert (whole != generated(None, 2)) == (whole[::2] != whole[1::2]) == ("top_k" in keys)


@pytest.mark.parametrize(
    ("h", "said"),
    [
        ("lstm(e, 4, reverse=true)", "can see next.* future_value in h"),
        ("attend(e, e, e)", "can see next.* attend in h"),
        ("e + sequence_mean(e)", "can see next.* sequence_mean in h"),
        ("conv1d(e, 4, 3, pad=true)", "can see next.* in h"),
        ("lstm(e + embedding(next, 4), 4)", "can see next.* reads next"),
        ("e * is_last(e)", "h: is_last.* needs all of words"),
        ("e + first(e)", "h: first.* needs all of words"),
        ("past_value(future_value(e))", "h: future_value.* needs all of words"),
        ("e + contrastive(facts, facts)", "h: contrastive.* looks at other records"),
    ],
)
def test_what_cannot_be_stepped_is_refused_by_name(h, said):
    with pytest.raises(Refusal, match=said):
        Task.of(small_model(h)[0])


@pytest.mark.parametrize(
    ("criterion", "said"),
    [
        ("squared_error(next, z)", "needs a cross_entropy_with_softmax or ctc"),
        ("cross_entropy_with_softmax(next, z) + classification_error(words, z)", "all predict"),
    ],
)
def test_the_criterion_must_tell_one_stream(criterion, said):
    with pytest.raises(Refusal, match=said):
        Task.of(small_model("e", criterion)[0])
