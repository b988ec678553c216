"""The `edit` steps lora and merge_lora."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import expctl
from expctl.graph.model import load_model

STEPS = """\
adapt_it:
  action: edit
  steps:
    - lora: {parameters: [h, z], rank: 2, alpha: 6}
tune:
  action: train
  init_from: ${run_dir}/adapt_it.safetensors
  init_graph: true
  model_path: ${run_dir}/tuned.safetensors
merge:
  action: edit
  model_path: ${tune.model_path}
  steps: [{merge_lora: true}]
export: {model_path: "${tune.model_path}"}
"""
X = np.array([[1, -2], [0.5, 3]], np.float32)


def z_of(name):
    return expctl.load_model(f"out/{name}.safetensors").predict({"x": X}, ["z"])["z"]


def test_only_the_terms_learn_and_merging_keeps_the_answers(cli, tiny):
    cli(tiny(STEPS), "command=[train,adapt_it,tune,merge,export]", "run_dir=out")
    base, tuned, merged = (load_model(f"out/{n}.safetensors") for n in ("model", "tuned", "merge"))
    assert_allclose(z_of("adapt_it"), z_of("model"), rtol=1e-6)
    t = tuned.tensors
    assert t.keys() - base.tensors.keys() == {"h.W_A", "h.W_B", "z.W_A", "z.W_B"}
    assert all(np.array_equal(t[name], value) for name, value in base.tensors.items())

    h, z = (t[f"{n}.W"] + 3 * t[f"{n}.W_A"] @ t[f"{n}.W_B"] for n in "hz")
    assert np.abs(h - t["h.W"]).max() > 0.01
    wanted = np.tanh(X @ h + t["h.b"]) @ z + t["z.b"]
    (exported,) = onnxruntime.InferenceSession(next(Path("out").glob("*.onnx"))).run(None, {"x": X})
    for found in (z_of("tuned"), z_of("merge"), exported):
        assert_allclose(found, wanted, rtol=1e-4)
    assert [(n.name, n.inputs) for n in merged.graph] == [(n.name, n.inputs) for n in base.graph]


def test_a_kernel_and_a_matrix_with_two_uses_are_adapted_everywhere(cli, tiny):
    nodes = (
        "network.nodes.E=parameter([2, 2])",
        "network.nodes.h=tanh(conv(reshape(x @ E, [1, 2, 1]), 1, [1, 2], pad=true))",
        "network.nodes.z=flatten(h) @ transpose(E)",
    )
    steps = STEPS.replace("[h, z]", "[h, E]")
    cli(tiny(steps), *nodes, "command=[train,adapt_it,tune,merge]", "run_dir=out")
    assert load_model("out/tuned.safetensors").tensors["h.W_A"].shape == (1, 2, 1, 2)
    assert np.abs(z_of("tuned") - z_of("model")).max() > 0.01
    assert_allclose(z_of("merge"), z_of("tuned"), rtol=1e-4)


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ("lora: {parameters: h.b}", "h.b has no matrix"),
        ("lora: {parameters: hh}", "there is no node hh"),
        ("lora: {parameters: h}\n    - lora: {parameters: h}", "there is a node h.W_A"),
        ("merge_lora: true", "no low-rank terms"),
    ],
)
def test_a_step_that_cannot_be_made_is_refused(cli, tiny, step, says):
    config = tiny(f"edit:\n  steps:\n    - {step}\n")
    assert says in cli("check", config, "command=[train,edit]", status=2).err
