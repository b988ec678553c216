from pathlib import Path

import pytest

from tests.starters.samples import houses, sound_start, table


def test_the_starter_and_its_sweep_are_sound(cli):
    cli("init")
    assert "Network of train, test, write" in cli("check", "experiment.yaml").out
    head, mark, sweep = Path("experiment.yaml").read_text().partition("# sweep:")
    Path("experiment.yaml").write_text(head + (mark + sweep).replace("# ", ""))
    assert "a tpe search of 20 trials" in cli("check", "experiment.yaml").out


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--label", "prize"], "did you mean price?"),
        (["--label", "owner"], "too many for classes"),
        (["--label", "year"], "never changes"),
        (["--task", "regression"], "regression needs numbers"),
        (["--label", "price", "--class-weights"], "is for classes"),
        (["--group", "kind"], "is the column to predict"),
        (["--group", "plaice"], "did you mean place?"),
        (["--time", "owner"], "--time false"),
        (["reader.shuffle=false"], "it takes encoding"),
        (["reader.encoding=nothing"], "no text encoding"),
        (["-o", "taken.yaml"], "--force"),
    ],
)
def test_refusals(cli, arguments, says):
    Path("taken.yaml").write_text("mine")
    assert says in cli("init", houses(), *arguments, status=2).err
    assert [path.read_text() for path in Path().glob("*.yaml")] == ["mine"]


@pytest.mark.parametrize("told", ["--encoding=cp1252", "reader.encoding=cp1252"])
def test_it_is_told_the_encoding(cli, told):
    table((f"{n % 3},{n % 7},{['thé', 'café'][n % 2]}" for n in range(30)), encoding="cp1252")
    assert "--encoding" in cli("init", "t.csv", status=2).err
    out, reader = sound_start(cli, "t.csv", told)
    assert "classes are café, thé." in out and reader["encoding"] == "cp1252"


def test_a_refusal_does_not_blame_the_file_that_was_to_be_written(cli):
    outcome = cli("init", houses(), "--label", "year", "-o", "new.yaml", status=2)
    assert outcome.err.startswith("expctl: init: year never changes")
