import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_type_hints

import pytest

import expctl.cli.commands
from expctl.cli.arguments import SUBCOMMANDS, RunArguments
from expctl.cli.flags import Arguments, Flag, Operand

ALL = [RunArguments, *SUBCOMMANDS.values()]


@dataclass(frozen=True, kw_only=True)
class Copy(Arguments):
    """Copy some files."""

    subcommand = "copy"

    target: Annotated[Path, Operand()]
    sources: Annotated[list[str], Operand()]
    quiet: Annotated[bool, Flag("-q --quiet")]
    depth: Annotated[int, Flag("--depth")] = 2
    skip: Annotated[list[str], Flag("--skip")]
    links: Annotated[Literal["keep", "follow"] | None, Flag("--links", alone="keep")]


def test_a_fields_type_says_how_it_is_parsed():
    assert Copy.parse(["a"]) == Copy(target=Path("a"), sources=[], quiet=False, skip=[], links=None)
    assert Copy.parse(
        ["a", "--skip=x", "b", "-q", "--depth=5", "c", "--skip=y", "--links"]
    ) == Copy(
        target=Path("a"), sources=["b", "c"], quiet=True, depth=5, skip=["x", "y"], links="keep"
    )


@pytest.mark.parametrize(
    ("line", "says"),
    [("", "required: target\n"), ("a --depth x", "invalid int"), ("a --links x", "invalid choice")],
)
def test_words_that_do_not_fit(capsys, line, says):
    with pytest.raises(SystemExit):
        Copy.parse(line.split())
    assert says in capsys.readouterr().err


def test_each_class_of_arguments_has_its_file():
    files = Path(expctl.cli.commands.__file__).parent.glob("[a-z]*.py")
    modules = [importlib.import_module(f"expctl.cli.commands.{file.stem}") for file in files]
    taken = {
        module.__name__.split(".")[-1].rstrip("_"): get_type_hints(module.main)["arguments"]
        for module in modules
    }
    assert taken == {"run": RunArguments, **SUBCOMMANDS}


@pytest.mark.parametrize("arguments", ALL)
def test_help_and_completion_name_the_same_flags(cli, monkeypatch, arguments):
    shown = re.findall(r"--[a-z-]+\b", cli(*arguments.subcommand.split(), "--help").out)
    monkeypatch.setenv("COMP_LINE", f"expctl {arguments.subcommand} --")
    offered = cli("-sc", "query=fish").out.split()
    assert set(offered) == set(shown) - ({"--label"} if arguments is RunArguments else set())
