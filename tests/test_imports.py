"""Rules for imports that the layers in pyproject.toml do not cover."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "expctl").rglob("*.py")
}


def imported(module):
    """Every dotted name that a module imports, within functions and for type checking too."""
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        module: {n if n in MODULES else n.rpartition(".")[0] for n in imported(module)} - {module}
        for module in MODULES
    }
    assert "expctl.launch" in graph["expctl.api"]
    TopologicalSorter(graph).prepare()  # Its error lists the circle.


def test_each_dependency_has_one_place_for_its_private_names():
    homes = {}
    for module in MODULES:
        for name in imported(module):
            package, *parts = name.split(".")
            private = any(part.startswith("_") for part in parts) or name.startswith(
                ("omegaconf.grammar", "tensorflow.python", "tensorflow.core")
            )
            if private and package != "expctl":
                home = module.rpartition(".")[0] if package in ("hydra", "omegaconf") else module
                homes.setdefault(package, set()).add(home)
    assert homes["hydra"] == homes["omegaconf"] == {"expctl.config.hydra"}
    assert {package: found for package, found in homes.items() if len(found) > 1} == {}


def test_every_plain_function_has_a_caller():
    source = "".join(f"\n\n{path.read_text('utf-8')}" for path in MODULES.values())
    words = Counter(re.findall(r"\w+", source))
    # A decorated function, which has no empty line above `def`, is registered instead.
    functions = re.findall(r"\n\ndef (\w+)(?<!__)\(", source)
    assert "run_plan" in functions
    assert [name for name in functions if words[name] == 1] == []


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    packages = {".".join(path.relative_to(ROOT).parent.parts) for path in MODULES.values()}
    assert set(listed["packages"]) == {*packages, "expctl.conf"}


def test_importing_what_plugins_need_loads_no_tensorflow_and_fixes_no_keys():
    code = (
        "import sys, expctl.cli.main, expctl.plugin_files; from expctl.plugin import *;"
        "print(sorted({'tensorflow', 'expctl.data.options', 'expctl.optim.options'}"
        "& sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
