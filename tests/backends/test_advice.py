"""The messages are TensorFlow's own, from its libraries and from its users' reports."""

from types import SimpleNamespace

import pytest

from expctl.backends import advice, cuda, survey
from expctl.backends.hardware import Gpu
from expctl.backends.tf.devices import tf
from expctl.core.errors import ExpctlError
from expctl.core.settings import Settings
from expctl.sweeps.workers import placement
from expctl.sweeps.workers.placement import visible_gpus
from tests.backends.mock_cuda import A100, RTX5090, T4, V100, install

CUDNN = "Graph execution error:\n\nCUDNN_STATUS_EXECUTION_FAILED\nin cuda_dnn.c\n [[{{node Conv}}]]"
LAUNCH = "'cuLaunchKernel(function, ...)' failed with 'CUDA_ERROR_INVALID_HANDLE' [Op:Cast]"
NO_PTXAS = (
    "No PTX compilation provider is available. Neither ptxas/nvlink nor nvjtlink is available"
)


def test_the_driver_lists_its_cards(monkeypatch):
    install(monkeypatch, V100, RTX5090)
    cards = Gpu(0, V100[0], "7.0", 2**34), Gpu(1, RTX5090[0], "12.0", 2**34)
    assert cuda.driver() == cuda.Driver("12.8", cards)
    assert cuda.cudnn_version() == (9, 10)


def test_only_a_card_that_the_process_is_given_gets_advice(monkeypatch):
    install(monkeypatch, A100, cudnn=None)
    assert "libcudnn.so.9. Install expctl with its gpu extra" in advice.why_no_gpu()
    install(monkeypatch, A100)
    assert "extra" not in advice.why_no_gpu()
    install(monkeypatch, A100, fails=803)
    assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in advice.why_no_gpu()
    install(monkeypatch, cudnn=None)  # As with an empty CUDA_VISIBLE_DEVICES.
    assert advice.why_no_gpu() is None


@pytest.mark.parametrize(
    ("card", "cudnn", "doubted"),
    [(V100, 91100, True), (V100, 91002, False), (T4, 91100, False), (RTX5090, 91002, True)],
)
def test_cards_that_are_too_old_or_too_new(monkeypatch, card, cudnn, doubted):
    install(monkeypatch, card, cudnn=cudnn)
    assert bool(advice.doubt(cuda.driver().cards[0])) == doubted


@pytest.mark.parametrize(
    ("card", "message", "words"),
    [
        (V100, CUDNN, "cuDNN 9.14 needs 7.5.*nvidia-cudnn-cu12<9.11"),
        (V100, "No DNN in stream executor.", "needs 7.5.*\nTensorFlow says: No DNN"),
        (RTX5090, LAUNCH, "capability 12.0.*up to 9.0.*\n.*CUDA_ERROR_INVALID_HANDLE"),
        (A100, "libdevice not found at ./libdevice.10.bc", "CUDA's libdevice.*nvcc"),
        (RTX5090, NO_PTXAS, "CUDA's ptxas.*nvcc"),
        (A100, "Failed copying input tensor: Dst tensor is not initialized.", "out of memory"),
        (V100, "CUDNN_STATUS_ALLOC_FAILED", "out of memory"),
    ],
)
def test_errors_that_the_machine_causes_are_explained(monkeypatch, card, message, words):
    install(monkeypatch, card, cudnn=91400)
    with pytest.raises(ExpctlError, match=words), advice.explained_errors():
        raise tf.errors.InternalError(None, None, message)


@pytest.mark.parametrize(("card", "message"), [(A100, CUDNN), (A100, LAUNCH), (V100, "bad shape")])
def test_other_errors_are_not_blamed_on_the_card(monkeypatch, card, message):
    install(monkeypatch, card, cudnn=91400)
    with pytest.raises(tf.errors.InternalError), advice.explained_errors():
        raise tf.errors.InternalError(None, None, message)


def test_xla_is_pointed_to_pips_compiler_where_that_is_installed(monkeypatch, tmp_path):
    (program := tmp_path / "nvidia/cuda_nvcc/bin/ptxas").parent.mkdir(parents=True)
    program.touch()
    monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path)])
    assert advice.explanation(NO_PTXAS).endswith(f"cuda_data_dir={program.parents[1]}")


@pytest.mark.slow
def test_a_card_that_tensorflow_cannot_use_gets_no_worker(monkeypatch):
    install(monkeypatch, A100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    monkeypatch.setattr("expctl.sweeps.workers.placement.survey", survey.survey.__wrapped__)
    assert visible_gpus() == []


@pytest.mark.parametrize(
    ("listed", "names"), [(None, ["0", "2"]), ("4, 5,GPU-6a", ["4", "GPU-6a"])]
)
def test_a_card_that_tensorflow_passes_over_keeps_its_number(monkeypatch, listed, names):
    cards = [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in (0, 2)]
    details = {"device_name": "Card", "compute_capability": (8, 0)}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _kind: cards)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _card: details)
    monkeypatch.setattr("expctl.sweeps.workers.placement.survey", survey._look)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed or "")
    if listed is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert visible_gpus() == names


def test_a_sweep_beside_a_card_that_cannot_be_used_says_so_and_takes_the_cores(monkeypatch, caplog):
    found = survey.Survey(doubts=["Install expctl with its gpu extra"])
    monkeypatch.setattr(placement, "survey", lambda: found)
    monkeypatch.setattr(placement, "usable_cores", lambda: set(range(8)))
    sweep = SimpleNamespace(options=SimpleNamespace(workers=None), launcher=None, size=20)
    assert placement.share_machine(sweep, Settings()) == {"workers": 8, "cpu_threads": 1}
    assert "gpu extra" in caplog.text
