"""What `check` says of trainings that would run, but not as they were meant."""

from pathlib import Path

import pytest

from tests.training.running import regression

TEXT = {"words": {}, "next": {"next_of": "words"}}


def checked(cli, **changes):
    return " ".join(cli("check", regression(**changes)).out.split())


@pytest.mark.parametrize(
    ("mixed", "warns"),
    [
        ("t + dense(dense(t, 8, activation=relu), 4)", True),
        ("t + linear(linear(t, 8), 4)", False),
        ("t + dense(flatten(t), 4)", False),
        ("t * dense(reduce_mean(t, 0), 4)", False),
    ],
)
def test_a_dense_that_flattens_tokens_and_is_broadcast_back(cli, mixed, warns):
    nodes = {"t": "reshape(dense(x, 12), [3, 4])", "m": mixed, "z": "dense(m, 2)"}
    out = checked(cli, network={"nodes": nodes})
    assert ("Warning" in out, "flattens [3, 4] into one vector" in out) == (warns, warns)
    assert out.endswith("see the 1 warning above." if warns else "No problems found.")


@pytest.mark.parametrize(
    ("curve", "sgd", "said"),
    [
        ({"warmup": 100}, {}, "100 epochs of a training of 3,"),
        ({"warmup": 3}, {}, None),
        ({"warmup_steps": 10}, {}, "10 updates of a training of 9,"),
        ({"warmup_steps": 9}, {}, None),
        (
            {"warmup_steps": 10},
            {"max_epochs": ..., "max_steps": 8},
            "10 updates of a training of 8,",
        ),
        ({"warmup": 3}, {"max_epochs": ..., "max_steps": 8}, "9 updates of a training of 8,"),
        ({"warmup": 3}, {"max_epochs": ..., "max_steps": 8, "validate_every": 2}, None),
    ],
)
def test_a_warm_up_that_is_longer_than_the_training(cli, curve, sgd, said):
    out = checked(cli, sgd=sgd | {"learning_rate": {"peak": 0.1, **curve}})
    assert f"sgd.learning_rate: warms up for {said}" in out if said else "Warning" not in out


@pytest.mark.parametrize(
    ("hidden", "labels", "way"),
    [
        ("lstm(e, 4)", "next", None),
        ("attention(e, e, causal=true) + first(e)", "next", None),
        ("conv1d(e, 4, 3, pad='causal') + sequence_position(next)", "next", None),
        ("lstm(past_value(embedding(next, 4)), 4)", "next", None),
        ("past_value(e) + future_value(e)", "words", None),
        ("lstm(sequence_slice(e, 0, -1), 4)", "sequence_slice(words, 1)", None),
        ("attention(e, e)", "next", "through the attend in h; set causal=true"),
        ("e + sequence_mean(e)", "next", "through the sequence_mean in h"),
        ("tanh(e + future_value(h))", "next", "through the future_value in h"),
        ("lstm(future_value(e, 3), 4)", "next", "through the"),
        ("conv1d(e, 4, 3, pad=true)", "next", "through the"),
        ("embedding(next, 4)", "next", "since it reads next; take its past_value"),
        ("lstm(e, 4)", "words", "since it reads words"),
        ("lstm(sequence_slice(e, 1), 4)", "sequence_slice(words, 1)", "through the sequence_slice"),
    ],
)
def test_scores_that_can_see_their_label(cli, hidden, labels, way):
    Path("a.txt").write_text("a b c\nb c a\n")
    reader = {"files": {"train": "a.txt"}, "format": "text", "streams": TEXT | {"x": ..., "y": ...}}
    nodes = {"W": ..., "e": "embedding(words, 4)", "h": hidden, "z": "dense(h, words.dim)"}
    nodes["loss"] = f"cross_entropy_with_softmax({labels}, z)"
    out = checked(cli, reader=reader, network={"nodes": nodes})
    assert f"z can see {labels}, which it is to predict, {way}" in out if way else "see" not in out


@pytest.mark.parametrize(
    ("z", "warns"),
    [
        ("dense(concat([x, y]), 2)", True),
        ("dense(dense(y, 1), 2)", False),
        ("dense(concat([x, dense(y, 1) + random_normal([1])]), 2)", False),
        ("x @ W + mean(y)", False),
    ],
)
def test_a_regression_may_not_read_its_target_but_an_autoencoder_may(cli, z, warns):
    assert ("z can see y" in checked(cli, network={"nodes": {"z": z}})) == warns


def test_check_prints_the_update(cli):
    out = checked(cli, sgd={"momentum": 0.9})
    assert "lr = 0.1 v = 0.9·v + 0.1·lr·g w -= v PyTorch's momentum moves 10 times as far" in out
    out = checked(cli, sgd={"momentum": 0.9, "unit_gain": False, "l2": 0.01})
    assert "g += 0.01·w v = 0.9·v + lr·g w -= v" in out and "PyTorch" not in out
    sgd = {"optimizer": "adamw", "clip_by": "global_norm", "clip_threshold": 2}
    out = checked(cli, sgd=sgd | {"learning_rate": {"peak": 0.1, "warmup_steps": 5}})
    assert "lr = 0 to 0.1 in 5 updates, then cosine to 0 g *= min(1, 2 / the norm of all" in out
    assert "w *= 1 − lr·0.01 m = 0.9·m + 0.1·g" in out
    assert "rms_gamma = 0.99" in checked(cli, sgd={"optimizer": "rmsprop"})
