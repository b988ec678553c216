"""Everything that picks a best goes by the node's one direction."""

import json
from pathlib import Path

import pytest

from expctl.replay.directions import with_format1_directions
from expctl.runs.records.results import recorded_directions

NODES = (
    "network.nodes.fit=-ce",
    "network.nodes.top=reduce_max(z)",
    "network.metrics=[fit,top]",
    "sgd.max_epochs=4",
)


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())["results"]


def test_the_negative_of_a_loss_picks_what_the_loss_picks(cli, tiny):
    line = (tiny(), *NODES, "command=[train,cv]", "sgd.learning_rate=40", "sgd.keep_checkpoints=1")
    for node in ("ce", "fit"):
        stopping = f"sgd.early_stopping={{metric:{node},patience:2}}"
        cli(
            *line,
            stopping,
            f"sgd.auto_adjust={{rate:after_epoch,metric:{node}}}",
            f"run_dir={node}",
        )
    (by_loss, _), (by_fit, cv) = results("ce"), results("fit")
    losses = [epoch["validation"]["ce"] for epoch in by_fit["epochs"]]
    assert losses == [epoch["validation"]["ce"] for epoch in by_loss["epochs"]]
    best = 1 + losses.index(min(losses))
    assert by_fit["final_epoch"] == cv["best"]["fit"]["epoch"] == best > 1
    assert by_fit["directions"] == cv["directions"] == {"ce": "lower", "fit": "higher"}
    assert by_fit["best"].keys() == cv["best"].keys() == {"ce", "fit"}


@pytest.mark.parametrize(
    "asking",
    [
        "sgd.early_stopping.metric=top",
        "sgd.auto_adjust={rate:after_epoch,metric:top}",
        "test.model_path=best:train.top",
    ],
)
def test_a_node_of_unknown_direction_has_no_best(cli, tiny, asking):
    assert "network.maximize=[top]" in cli("check", tiny(), *NODES, asking, status=2).err
    cli("check", tiny(), *NODES, asking, "network.minimize=top")


def test_a_direction_given_later_goes_by_all_epochs(cli, tiny):
    cli(tiny(), *NODES, "run_dir=out")
    cli(tiny(), *NODES, "run_dir=out", "network.minimize=top", "sgd.max_epochs=5")
    train = results("out")[0]
    tops = [epoch["validation"]["top"] for epoch in train["epochs"]]
    assert train["best"]["top"]["epoch"] == 1 + tops.index(min(tops)) < 5


def test_a_config_of_format_1_goes_on_picking_the_lowest():
    config = {
        "network": {"nodes": {"hits": "1 - err", "top": "reduce_max(z)", "err": "..."}},
        "sgd": {"early_stopping": {"metric": "hits"}},
        "test": {"model_path": "best:train.top"},
    }
    migrated = with_format1_directions(config)
    assert migrated["sgd"]["early_stopping"] == {"metric": "hits", "maximize": False}
    assert migrated["network"]["minimize"] == ["top"]
    assert with_format1_directions(migrated) == migrated


def test_results_of_format_1_have_the_directions_that_their_config_gave():
    results = [
        {"command": "fit", "epochs": [{"metrics": {"gain": 1, "err": 1}}]},
        {"command": "pick", "models": [{"metrics": {"hits": 1, "err": 1}}]},
    ]
    keys = {"sgd.early_stopping.maximize": True, "pick.maximize": "hits"}
    assert recorded_directions(results, keys) == {"gain": "higher", "hits": "higher"}
    assert recorded_directions(results, keys | {"fit.sgd.early_stopping.maximize": False}) == {
        "hits": "higher"
    }
