"""`generate` and `Model.generate`, on networks that have learned their data by heart."""

import io
import json
import math
from pathlib import Path

import pytest

import expctl
from expctl.core.progress import growing_text
from expctl.runs.display.live import LiveView
from expctl.runs.display.markers import EpochCount
from tests.actions.tools import experiment, results

SPELLING = """
    command: [train, generate]
    objective: generate.bleu
    reader:
      files: {train: words.csv, test: held.csv, new: new.csv}
      streams:
        letters: {columns: word, tokenizer: char, sequence: letter_steps}
        before: {columns: sounds, tokenizer: word}
        sounds: {next_of: before}
    network:
      nodes:
        z: dense(tanh(dense(before, 32) + dense(sequence_sum(letters), 32)), sounds.dim)
        ce: cross_entropy_with_softmax(sounds, z)
      criterion: ce
    sgd: {optimizer: adam, learning_rate: 0.1, max_epochs: 1, epoch_size: 600, minibatch_size: 10}
    generate: {method: beam}
    unlabelled: {action: generate, data: new, output_path: new.jsonl}
"""


def test_a_table_of_words_and_their_sounds(cli):
    Path("words.csv").write_text("word,sounds\nab,A <b> C D\nc,C D\nb,<b>\n")
    Path("held.csv").write_text("word,sounds\nab,A <b> C D\nc,C X D\n")
    Path("new.csv").write_text("word\nb\n")
    cli(experiment(SPELLING), "command=[train,generate,unlabelled]")
    assert Path("out/generate.txt").read_text() == "A <b> C D\nC D\n"
    scores = {"sequence_error": 1 / 2, "token_error": 1 / 7}
    scores["bleu"] = 100 * math.exp(1 - 7 / 6) * (3 / 4) ** (1 / 4)
    assert results()["generate"]["metrics"] == pytest.approx(scores)
    assert "metrics" not in results()["unlabelled"]
    row = "<td>ab</td><td>A &lt;b&gt; C D</td><td>A &lt;b&gt; C D</td>"
    assert row in Path("out/report.html").read_text()

    assert "the model needs letters" in cli("generate", "out", status=2).err

    model, line = expctl.load_model("out/model.safetensors"), Path("new.jsonl").read_text()
    (found,) = model.generate(data=[{"word": "b"}])
    assert (vars(found), found.text) == (json.loads(line), "<b>")
    assert model.generate(data={"letters": [["b"]]}) == [found]
    assert model.generate("A <b>", data="held.csv", end="D")[0].text == "C"
    with pytest.warns(UserWarning, match="lacks 1 of its tokens"):
        model.generate("X", data="new.csv")
    for keys, said in [
        ({"data": None}, "data: is needed, for letters"),
        ({"top_k": 3}, "top_k: does nothing with method greedy"),
        ({"beam": 3}, "beam: .*beam_size"),
        ({"end": "Z"}, "end: 'Z' is not one token"),
        ({"prompt": [99]}, "prompt: sounds has the tokens 0 to 5, not 99"),
    ]:
        with pytest.raises(expctl.Refusal, match=said):
            model.generate(**{"data": "new.csv", **keys})


VERSE = """
    command: [train, generate]
    reader:
      format: text
      files: {train: verse.txt}
      streams:
        text: {tokenizer: char, block: 4}
        next: {next_of: text}
    network:
      nodes:
        z: dense(text, next.dim) + gather(parameter([4, next.dim]), sequence_position(text))
        ce: cross_entropy_with_softmax(next, z)
      criterion: ce
    sgd: {optimizer: adam, learning_rate: 0.3, max_epochs: 1, minibatch_size: 16}
    generate: {prompt: ab, max_length: 7}
"""


def test_characters_go_on_past_the_positions_and_stay_on_one_line(cli):
    Path("verse.txt").write_text("abcd\n" * 100)
    assert "abcd\nabcd" in cli(experiment(VERSE)).text
    assert Path("out/generate.txt").read_text() == "cd\\nabcd\n"
    assert cli("generate", "out", "ab", "max_length=7").out == "abcd\nabcd\n"
    assert cli("generate", "out", "d\n", "generate.max_length=1", "count=2").out == "d\na\n\nd\na\n"
    keys = {"method": "sample", "temperature": 50, "max_length": 30, "seed": 5}
    (drawn,) = expctl.load_model("out/model.safetensors").generate("b", **keys)
    said = cli("generate", "out", "b", *(f"{key}={value}" for key, value in keys.items())).out
    assert said == f"b{drawn.text}\n"
    assert "lacks 2 of its tokens" in cli("generate", "out", "a=1", "max_length=1").err
    for words, refusal in [
        ([], "prompt: is needed"),
        (["a", "b"], "in quotes"),
        (["a", "temprature=2"], "temperature"),
        (["a", "top_k=2"], "does nothing with method greedy"),
        (["a", "output_path=out/model.safetensors"], "would replace"),
    ]:
        assert refusal in cli("generate", "out", *words, status=2).err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("generate.prompt=abcda", "generate.prompt: has 5 tokens, but the model has 4 positions"),
        ("generate.prompt=null", "generate.prompt: is needed"),
        ("generate.beam_size=2", "generate.beam_size: does nothing with method greedy"),
        ("network.nodes.z=dense(future_value(text), next.dim)", "z can see next"),
    ],
)
def test_refusals_come_before_training(cli, change, said):
    Path("verse.txt").write_text("abcd\n" * 10)
    assert said.replace(": ", "  ") in cli(experiment(VERSE), change, status=2).err
    assert not Path("out").exists()


def test_a_ctc_model_is_decoded(cli):
    frames = ["1:9", "1:9", "2:9", "1:9", "0:9"]
    lines = [f"0 |x {frame}" for frame in frames] + ["0 |y 1:1", "0 |y 0:1", "1 |x 2:9"]
    Path("speech.ctf").write_text("\n".join([*lines, "1 |y 0:1\n"]))
    config = """
        command: generate
        model_path: null
        reader:
          files: {test: speech.ctf}
          streams:
            x: {shape: [3], sparse: true, sequence: frames}
            y: {shape: [2], sparse: true, sequence: true}
        network:
          nodes: {z: 'x * parameter([3], value=1)', loss: 'ctc(y, z)'}
          criterion: loss
    """
    cli(experiment(config))
    assert Path("out/generate.txt").read_text() == "1 1 0\n\n"
    assert results()["generate"]["metrics"]["token_error"] == pytest.approx(2 / 3)
    assert "does nothing with a ctc" in cli("x.yaml", "generate.end=0", status=2).err


def test_a_terminal_shows_text_as_it_grows_and_takes_no_command_from_it(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    screen = io.StringIO()
    view = LiveView(screen, EpochCount([], 0), verbose=False)
    with view.showing(), growing_text() as show:
        show(lambda: "[red]to be\x1b]0;title")
        view._live.refresh()
    assert "[red]to be\N{REPLACEMENT CHARACTER}]0;title" in screen.getvalue()


def test_a_tagger_that_reads_its_last_tag_gives_a_tag_for_each_word(cli):
    Path("tags.conll").write_text("x B\ny I\ny B\n\ny B\n")
    config = """
        command: generate
        model_path: null
        reader:
          files: {test: tags.conll}
          streams: {words: {column: 0}, tags: {column: 1, categorical: true}}
        network:
          nodes:
            flip: parameter([2, 2], value=[[0, 2], [2, 0]])
            z: past_value(tags) @ flip + dense(words, 2, init=zeros) + [1, 0]
            ce: cross_entropy_with_softmax(tags, z)
          criterion: ce
    """
    cli(experiment(config), "generate.method=beam")
    assert Path("out/generate.txt").read_text() == "B I B\nB\n"
    assert results()["generate"]["metrics"]["sequence_error"] == 0
