from expctl.backends.tf.frame import LOWERINGS, Lowering, tf
from tests.training.running import regression, result


def test_true_gradients_pass_also_through_kinks_masks_and_batch_norm(cli):
    nodes = {"h": "relu(batch_norm(dense(normalize(x), 3)))", "z": "dropout(h, 0.3) @ W"}
    cli(regression(command="devtest", precision="float", network={"nodes": nodes}))
    errors = result("devtest")["errors"]
    assert sorted(errors) == ["W", "h.bias", "h.dense.W", "h.dense.b", "h.scale"]
    assert max(errors.values()) < 1e-5


def test_a_gradient_that_is_off_by_a_thousandth_fails_with_its_parameters(cli, monkeypatch):
    def wrong(_site, x):
        return tf.custom_gradient(lambda x: (tf.sin(x), lambda g: 1.001 * g * tf.cos(x)))(x)

    monkeypatch.setitem(LOWERINGS, "sin", Lowering(wrong, sparse=False, aligned=True))
    nodes = {"miscomputed": "sin(dense(x, 3))", "z": "miscomputed @ W"}
    err = cli(regression(command="devtest", network={"nodes": nodes}), status=1).err
    listed = err.rpartition("differs from finite differences for ")[2]
    assert "miscomputed.W" in listed
    assert "miscomputed.b" in listed
    assert " W (" not in f" {listed}"
