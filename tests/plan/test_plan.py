from pathlib import Path

import pytest

from expctl.actions import ACTIONS
from expctl.config import legacy
from expctl.config.compose import compose
from expctl.config.key_docs import key_docs
from expctl.config.schema import Experiment
from expctl.core.errors import Refusal
from expctl.plan.plan import make_plan


def plan(file, *overrides):
    return make_plan(compose(file, overrides), ".")


def problems(file, *overrides):
    with pytest.raises(Refusal) as refusal:
        plan(file, *overrides)
    return {problem.key: problem.message for problem in refusal.value.problems}


@pytest.mark.parametrize("command", ["[train,eval]", "train:eval"])
def test_commands_need_no_blocks(tiny, command):
    made = plan(tiny(), f"command={command}", "run_dir=out")
    assert [(c.name, c.action_name) for c in made.commands] == [("train",) * 2, ("eval", "test")]
    assert {c.model_path for c in made.commands} == {"out/model.safetensors"}
    assert made.reads == {"reader.files.train": str(Path("tiny.ctf").absolute())}
    assert not Path("out").exists()


def test_a_block_is_merged_over_the_top_level_and_wins_over_the_command_line(tiny):
    file = tiny(
        "more:\n  action: train\n  model_path: m.safetensors\n"
        "  sgd: {max_epochs: 5, learning_rate_per_sample: 0.25}\n  network: {vars: {hidden: 7}}\n"
    )
    made = plan(file, "command=[train,more]", "sgd.max_epochs=3", "more.sgd.l2=2")
    first, second = made.commands
    assert made.total_epochs == 8
    assert (first.sgd.l2, first.sgd.learning_rate.values) == (0, (0.5,))
    assert (second.sgd.l2, second.sgd.learning_rate) == (2, None)
    assert second.sgd.minibatch_size.values == (8,)
    assert [outline.model.graph["h"].shape for outline in made.outlines] == [(4,), (7,)]


def test_a_key_goes_to_each_action_that_has_it(tiny):
    file = tiny("all: {action: [train, test, write], minibatch_size: 3, eval_nodes: err}")
    _, test, write = (command.action for command in plan(file, "command=all").commands)
    assert (test.minibatch_size, test.eval_nodes, write.minibatch_size) == (3, ("err",), 3)


def test_each_new_plan_has_a_folder_of_its_own(tiny):
    first, second = plan(tiny()).run_dir, plan(tiny()).run_dir
    assert first.parent == second.parent == Path("outputs/tiny")
    assert first != second


def test_all_problems_come_at_once_and_none_follows_from_another(tiny):
    found = problems(
        tiny("deviceId: -1\ntest: {eval_node: [err], sgd: {l2: -1}}\n"),
        *("~sgd.max_epochs", "sgd.maxEpochs=2", "reader.streams.x.spares=true", "precision=half"),
        *("reader.holdout.test=0", "reader.files.test=nowhere.ctf", "test.eval_nodes=[ce,er]"),
    )
    assert found == {
        "deviceId": "CNTK's key; write device",
        "precision": "must be float, double or mixed, not 'half'",
        "reader.streams.x.spares": "unknown key; did you mean sparse?",
        "sgd.maxEpochs": "CNTK's spelling; write sgd.max_epochs",
        "test.eval_node": "unknown key; did you mean eval_nodes?",
        "test.sgd.l2": "must be 0 or more, not -1",
        "test.eval_nodes": "there is no node er; did you mean err?",
        "reader.files.test": "there is no file nowhere.ctf",
    }


@pytest.mark.parametrize(
    ("override", "key", "says"),
    [
        ("type=double", "type", "write precision"),
        ("DoneFile=x", "DoneFile", "write done_file"),
        ("actions=train", "actions", "write command"),
        ("SGD.l2=1", "SGD", "write sgd"),
        ("shareNodeValueMatrices=true", "shareNodeValueMatrices", "no longer needed"),
        ("reader.truncated=true", "reader.truncated", "write sgd.truncation_length"),
        (
            "train.sgd.learningRatesPerMB=1",
            "train.sgd.learningRatesPerMB",
            "train.sgd.learning_rate",
        ),
        ("sgd.learningRatesPerSample=1", "sgd.learningRatesPerSample", "learning_rate_per_sample"),
        ("train.modelPath=m", "train.modelPath", "write train.model_path"),
        ("max_epochs=3", "max_epochs", "write sgd.max_epochs"),
        ("train.seed=3", "train.seed", "seed at the top level"),
        ("tset.data=x", "tset", "did you mean test?"),
        ("mine.a=1", "mine", "a command block needs action:"),
        ("score.action=tset", "score.action", "did you mean test?"),
        ("command=[train,scoring]", "command", "scoring is not a block or an action"),
        ("command=train,test", "command", "[a,b]"),
        ("command=[]", "command", "must not be empty"),
        ("test=3", "test", "must be a mapping"),
        ("sgd.max_epochs=many", "sgd.max_epochs", "must be a whole number, not 'many'"),
        ("sgd.optimizer=Adam", "sgd.optimizer", "did you mean adam?"),
        ("sgd.learning_rate={peak:1,warmpu:1}", "sgd.learning_rate.warmpu", "did you mean warmup?"),
        ("sgd.learners=[{l2:1}]", "sgd.learners.0.parameters", "needs a value"),
        ("device=fast", "device", "must be auto or cpu or a whole number"),
        ("device=gpu", "device", "for a GPU write its index"),
        ("network.macros={f(x):{nodes:{},outptu:x}}", "network.macros.f(x).outptu", "output"),
        ("sgd.l2=${vars.none}", "sgd.l2", "names no key"),
        ("objective=validation.er", "objective", "did you mean validation.err?"),
        ("run_dir=tiny.ctf/x", "run_dir", "is a file"),
        ("run_dir=${run_dir}/x", "run_dir", "cannot depend on"),
        ("test.network={nodes:{h:[1]}}", "test.network.nodes.h", "must be text"),
    ],
)
def test_a_problem_is_named_by_its_key(tiny, override, key, says):
    assert says in problems(tiny(), override)[key]


def test_both_of_two_alternatives_in_one_place(tiny):
    found = problems(tiny(), "sgd.momentum=0.5", "sgd.momentum_time_constant=10")
    assert found == {
        "sgd.momentum_time_constant": "give momentum or momentum_time_constant, not both"
    }


@pytest.mark.parametrize(
    ("text", "key", "says"),
    [
        ("sgd.l2: 1", "sgd.l2", "write sgd: {l2: ...}"),
        ("train: {network: {nodes: {h: dense(x, 5)}}}", "train.network.nodes.5)", "put quotes"),
        ("train: {sgd: {l2:1}}", "train.sgd.l2:1", "a space after the colon"),
    ],
)
def test_slips_of_yaml(tiny, text, key, says):
    assert says in problems(tiny(text))[key]


def test_a_block_that_is_not_run_needs_no_values(tiny):
    file = tiny("svd: {align: 4}\nwrite:\n  output_path: ${oc.env:EXPCTL_UNSET}\n")
    assert len(plan(file).commands) == 2
    assert "write.output_path" in problems(file, "command=[train,write]")


def test_every_replacement_for_a_cntk_key_exists():
    keys = {doc.key for options in (Experiment, *ACTIONS.values()) for doc in key_docs(options)}
    keys |= {key.rpartition(".")[2] for key in keys}
    advised = {new.partition(":")[0].partition(",")[0] for new in legacy._REPLACED.values()}
    assert advised - keys == {"reader.files.validation"}
