"""How threads share a step: what is chosen, and that the choice changes no result."""

import numpy as np
import pytest
import tensorflow as tf

from expctl.backends.tf.optimizers.shards import _even_cuts, in_shards
from expctl.backends.tf.optimizers.step import TrainingStep
from expctl.backends.tf.pools import SideBySide
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.sharing import Sharing, Workload
from expctl.core.errors import ExpctlError
from expctl.core.settings import Settings
from expctl.training.checkpoints.encoding import encoded
from expctl.training.chunking import ChunkReader
from expctl.training.epochs import EpochPlanner
from expctl.training.options import SgdOptions
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control, StatePart, TrainingState
from tests.backends.computing import data_set, model_of, per_record, per_step

RECORDS = 12
RANDOM = np.random.default_rng(0)
DATA = data_set(
    image=per_record(RANDOM.normal(size=(RECORDS, 28, 28, 1))),
    y=per_record(RANDOM.normal(size=(RECORDS, 2))),
)
TEXT = data_set(
    x=per_step([RANDOM.normal(size=(1 + i % 4, 8)) for i in range(RECORDS)]),
    y=per_record(RANDOM.normal(size=(RECORDS, 2))),
)
CONVNET = "dense(max_pool(conv(conv(image, 16, 5), 32, 3), 2), 2)"
WIDE = "dense(conv(conv(image, 512, 1), 512, 3, stride=2), 2)"


def chosen(z, samples, records, threads, data=DATA, compiled=False, windowed=False):
    graph = model_of({"z": z}, data.streams).graph
    workload = Workload(prepare(graph, ["z"], training=True), compiled, windowed)
    return workload.training(samples, records, threads)


@pytest.mark.parametrize(("threads", "shards"), [(2, 2), (3, 3), (16, 16), (64, 16)])
def test_a_small_convnet_gets_a_shard_for_each_thread_that_it_can_keep_busy(threads, shards):
    assert chosen(CONVNET, 64, 64, threads) == Sharing(True, shards)


@pytest.mark.parametrize("threads", [16, 64])
def test_large_products_of_few_records_are_cut_among_all_threads(threads):
    assert chosen(WIDE, 8, 8, threads) == Sharing()


def test_the_update_of_a_large_table_is_cut_among_all_threads():
    z = "gather(parameter([1000000, 16]), y)"
    assert chosen(z, 64, 64, 16) == chosen(z, 64, 64, 16, compiled=True) == Sharing()


def test_a_compiled_step_has_all_threads():
    assert chosen("dense(image, 200)", 64, 64, 2, compiled=True) == Sharing()


def test_a_shard_has_two_images_or_more():
    z = "dense(global_avg_pool(conv(conv(conv(image, 32, 3), 32, 3), 32, 3)), 2)"
    assert [chosen(z, n, n, 3).shards for n in (3, 4, 6)] == [1, 2, 3]


def test_one_thread_shares_nothing():
    assert chosen(CONVNET, 64, 64, 1) == Sharing()


def test_many_weights_get_no_gradient_for_each_shard():
    assert chosen("dense(dense(x, 8192), 4096)", 4096, 64, 16, TEXT) == Sharing()


@pytest.mark.parametrize("whole", ["batch_norm(u)", "u * partner(u)", "contrastive(u, u * u)"])
def test_an_op_across_records_sees_the_whole_minibatch(whole):
    assert chosen(whole.replace("u", CONVNET), 64, 64, 2).shards == 1


def test_a_loop_over_few_sequences_is_not_cut():
    assert chosen("lstm(x, 300)", 256, 10, 2, TEXT) == Sharing(True, 1)
    assert chosen("lstm(x, 300)", 256, 20, 16, TEXT) == Sharing(True, 2)
    assert chosen("lstm(x, 100)", 2560, 200, 2, TEXT, windowed=True).shards == 1


@pytest.mark.parametrize(
    ("lengths", "cuts"),
    [(None, [2, 4]), ([19, 9, 9, 4, 4, 9], [1, 3]), ([0, 0, 0, 0, 0, 99], [5, 6])],
)
def test_shards_have_about_as_many_samples(lengths, cuts):
    chunk = {"offsets t": tf.constant(np.cumsum([0, 7, *lengths]), tf.int32)} if lengths else {}
    assert _even_cuts(3, chunk, tf.constant(1), tf.constant(7)).numpy().tolist() == cuts


def test_shards_that_can_fail_do_not_wait_for_one_another():
    def minibatch(_state, chunk, _number, _update):
        tf.debugging.Assert(chunk["bounds"][0] >= 0, ["below 0"])
        return chunk["bounds"][0]

    @tf.function(autograph=False)
    def step(bounds):
        zero = tf.constant(0)
        return in_shards(3, minibatch, lambda: zero, None, {"bounds": bounds}, zero, zero)

    ops = step.get_concrete_function(tf.TensorSpec([2], tf.int32)).graph.get_operations()
    assert [op.control_inputs for op in ops if op.type == "If"] == [[], [], []]


def training(z, data, sharing, monkeypatch, **sgd):
    """Gives the results of an epoch, of minibatches of 5, 5 and 2 records, in these chunks."""
    monkeypatch.setattr(TrainingStep, "sharing", lambda *_: sharing)
    model = model_of({"z": z, "loss": "squared_error(y, z)"}, data.streams, criterion="loss")
    options = SgdOptions(max_epochs=1, minibatch_records=5, learning_rate=1e-4, **sgd)
    spec = TrainingSpec(model, data, None, options, Settings(), "model")
    planner, step = EpochPlanner(spec), TrainingStep(model.graph, data, spec.step_spec)
    reader, epoch = ChunkReader(spec, planner, step), planner.epoch(0, Control())

    def trained(*spans):
        state, sums = step.first_state(model.tensors), []
        pieces = [piece for span in spans for piece in reader.pieces(epoch, *span)]
        for chunk in reader.chunks(epoch, pieces):
            assert chunk.sharing == sharing
            before = encoded(TrainingState(state), StatePart.ALL)
            kept = {name: x.copy() for name, x in before.items()}
            state, latest = step.run(state, chunk)
            np.testing.assert_equal(before, kept)
            sums.append(latest)
        return {"sums": np.concatenate(sums), **encoded(TrainingState(state), StatePart.ALL)}

    return trained


@pytest.mark.parametrize(
    ("z", "data", "sgd"),
    [
        ("dense(dropout(max_pool(conv(image, 2, 3), 2), 0.5), 2)", DATA, {}),
        ("last(gru(dropout(x, 0.5), 2)) + random_normal([2])", TEXT, {"accumulate": 2}),
    ],
)
def test_shards_give_the_whole_minibatchs_update_and_repeat_exactly(z, data, sgd, monkeypatch):
    whole = training(z, data, Sharing(), monkeypatch, **sgd)((0, 3))
    trained = training(z, data, Sharing(True, 3), monkeypatch, **sgd)
    found = trained((0, 3))
    for name, expected in whole.items():
        np.testing.assert_allclose(found[name], expected, 1e-4, 1e-6, err_msg=name)
    np.testing.assert_equal(trained((0, 2), (2, 3)), found)


def test_a_shard_that_fails_a_requirement_says_why(monkeypatch):
    z = "dense(conv(image, 1, 3), 2) + one_hot(y[0] + 9, 2)"
    with pytest.raises(ExpctlError, match="takes indices from 0 to 1"):
        training(z, DATA, Sharing(True, 2), monkeypatch)((0, 3))


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [(9, ExpctlError, "takes indices from 0 to 1"), (0, tf.errors.CancelledError, "not started")],
)
def test_a_cancelled_shard_hides_no_reason_and_gives_no_result(index, error, words, monkeypatch):
    def cancelled(*_):
        raise tf.errors.CancelledError(None, None, "not started")

    monkeypatch.setattr(SideBySide, "__call__", cancelled)
    z = f"dense(conv(image, 1, 3), 2) + one_hot(0 * y[0] + {index}, 2)"
    with pytest.raises(error, match=words):
        training(z, DATA, Sharing(True, 2), monkeypatch)((0, 3))
