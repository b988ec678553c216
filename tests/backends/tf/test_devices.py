"""What can be known about the GPU without one, and comparisons for where there is one."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from expctl.backends import thread_count
from expctl.backends.hardware import Gpu
from expctl.backends.tf import devices, strategy
from expctl.backends.tf.tracing import Traced
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.settings import Settings
from expctl.data.columns import aligned_empty
from tests.backends import mock_cuda
from tests.backends.every_op import assert_close, trained

tf = devices.tf
ROOT = Path(__file__).parents[3]
GPUS = [Gpu(index, "Card", "9.0", 2**33) for index in range(2)]


def test_the_ranks_of_a_host_take_its_gpus_in_turn():
    assert [devices.choose_gpu("auto", GPUS, rank) for rank in range(3)] == [0, 1, 0]
    assert devices.choose_gpu("auto", [], 1) is None
    assert devices.choose_gpu("cpu", GPUS, 0) is None
    assert devices.choose_gpu(1, GPUS, 0) == 1


def test_a_gpu_that_does_not_exist_is_refused_with_those_that_do():
    with pytest.raises(
        Refusal, match=r"no GPU 2.*cpu; 0: Card \(compute capability 9.0, 8.0 GiB\); 1: "
    ):
        devices.choose_gpu(2, GPUS, 0)


@pytest.mark.parametrize(
    ("setting", "ranks", "threads"), [(0, 1, 8), (0, 3, 2), (0, 16, 1), (-2, 2, 3), (5, 4, 5)]
)
def test_ranks_divide_the_cores(monkeypatch, setting, ranks, threads):
    monkeypatch.setattr("expctl.backends.usable_cores", lambda: set(range(8)))
    assert thread_count(setting, ranks) == threads


def test_a_rank_sees_only_its_own_gpu_whose_memory_grows(monkeypatch):
    cards = [tf.config.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(2)]
    visible, growing = [], []
    details = {"device_name": "Card", "compute_capability": (7, 0)}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _kind: cards)
    monkeypatch.setattr(
        tf.config, "set_visible_devices", lambda chosen, _kind: visible.extend(chosen)
    )
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _kind: visible)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _card: details)
    monkeypatch.setattr(
        tf.config.experimental, "set_memory_growth", lambda card, _on: growing.append(card)
    )
    for kind in ("intra", "inter"):
        monkeypatch.setattr(
            tf.config.threading, f"set_{kind}_op_parallelism_threads", lambda _n: None
        )
    mock_cuda.install(monkeypatch, ("Card", 7, 0))
    hardware = devices.configure(Settings(), 1, local_rank=3)
    assert visible == growing == [cards[1]]
    assert (hardware.gpu, hardware.gpus[1]) == (1, Gpu(1, "Card", "7.0", 2**34))
    assert devices.half_type() == tf.float16


def test_a_gpu_that_tensorflow_cannot_use_names_the_extra(monkeypatch, caplog):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _kind: [])
    mock_cuda.install(monkeypatch, mock_cuda.A100, cudnn=None)
    with caplog.at_level(logging.WARNING):
        devices.configure(Settings(), 1, 0)
    assert "gpu extra" in caplog.text


def test_running_out_of_memory_suggests_what_to_change():
    def exhaust(_arguments):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    function = Traced(lambda: tf.zeros([]), (), xla=False, phase="stepping")
    function._run = exhaust
    with pytest.raises(ExpctlError, match=r"smaller minibatch_size.*accumulate"):
        function()


def test_the_chunk_and_the_state_stay_on_the_chosen_logical_device():
    program = """
from expctl.backends.tf import devices
tf = devices.tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
devices.device_name = lambda: "/CPU:1"
from tests.backends.every_op import training
_, step, state, chunk = training(["cross_entropy_with_softmax(y, h)"])
state, _ = step.run(state, chunk)
print({x.device[-5:] for x in (*devices.tf.nest.flatten(state), *chunk.tensors.values())})
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.strip() == "{'CPU:1'}", done.stderr


def test_a_large_read_only_array_is_shared_and_outlives_its_name():
    array = aligned_empty((512, 256), np.dtype("float32"))
    array[:] = np.arange(256)
    array.flags.writeable = False
    tensor = devices.on_device({"x": array})["x"]
    doubled = tf.function(lambda x: tf.nn.relu(x * 2))(tensor)
    assert (array == np.arange(256)).all()
    del array
    np.testing.assert_array_equal([tensor[-1], doubled[-1] / 2], [np.arange(256)] * 2)


def test_a_large_network_gets_a_compiled_update_that_trains_alike(monkeypatch):
    terms = ["reduce_sum(max_pool(reshape(h, [2, 2, 1]), 2))"]
    plain, expected = trained(terms, "double", optimizer="adam")
    monkeypatch.setattr(strategy, "_CACHED_WEIGHTS", 15)
    compiled, found = trained(terms, "double", optimizer="adam")
    assert (plain._fused, compiled._fused) == (False, True)
    assert_close(found, expected, 1e-12)


def test_a_pooling_and_its_gradient_stay_out_of_the_loop_whose_order_varies():
    step, _ = trained(["reduce_sum(max_pool(reshape(h, [2, 2, 1]), 2))"], accumulate=3)
    (traced,) = step._functions.values()
    functions = traced.concrete.graph.as_graph_def().library.function
    (holder,) = (f for f in functions if {"MaxPool", "MaxPoolGrad"} <= {n.op for n in f.node_def})
    assert holder.attr["_noinline"].b
