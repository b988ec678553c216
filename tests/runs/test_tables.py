"""Groups of runs as text, Markdown and LaTeX."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from expctl.cli.main import main
from expctl.runs.compare.groups import Group, Repeat
from expctl.runs.compare.latex import latex
from expctl.runs.compare.table import ScoreTable, shortened
from tests.runs.support import stored_run

AWKWARD = r"[a]*b* _c_ \input{x} 5% $&# ^~ <i>|`d` 'e' -- f_g"


def table_of(scores, direction="higher"):
    groups = [
        Group({"net": net}, [Repeat({"seed": n}, {"test.a_p": v}) for n, v in enumerate(values)])
        for net, values in scores.items()
    ]
    return ScoreTable.of(groups, ["test.a_p"], {"test.a_p": direction})


def cells(table):
    return [str(figure) for figure in table.columns[0].figures]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"a": [0.70, 0.74], "b": [0.4, 0.6]}, ["0.720 ± 0.028", "0.500 ± 0.141"]),
        ({"a": [51234.5, 53234.5]}, ["52,234 ± 1,414"]),
        ({"a": [0.123456], "b": [0.5]}, ["0.1235", "0.5000"]),
        ({"a": [1e-9, 3e-9]}, ["2e-09 ± 1.414e-09"]),
        ({"a": [0, 0]}, ["0 ± 0"]),
        ({"a": [1, 3, float("nan")]}, ["2.0 ± 1.4 (n = 2)"]),
    ],
)
def test_a_column_has_the_digits_that_its_deviations_support(scores, expected):
    assert cells(table_of(scores)) == expected


def test_the_best_is_bold_by_the_direction():
    scores = {"a": [0.70, 0.74], "b": [0.4, 0.6]}
    assert r"a & 2 & $\mathbf{0.720}\,{\scriptstyle\pm\,0.028}$ \\" in latex(table_of(scores))
    assert "| b | 2 | **0.500 ± 0.141** |" in table_of(scores, "lower").markdown()
    assert "mathbf" not in latex(table_of(scores, None))


def test_text_stays_text_in_markdown():
    tokens = MarkdownIt("commonmark").enable("table").parse(table_of({AWKWARD: [1]}).markdown())
    inline = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    assert inline[3] == [("text", AWKWARD)]


def test_text_stays_text_in_latex():
    written = latex(table_of({"[x]\n\\input{a} 5% ^^5c": [1]}))
    escaped = r"{[}x] \textbackslash{}input\{a\} 5\% \textasciicircum{}\textasciicircum{}5c & 1"
    assert escaped in written


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("value", ["x" * 60, "dense(relu(" * 9])
def test_latex_sets_a_wide_table_within_the_text(value):
    table = latex(table_of({value: [-1234.5, 1e10], AWKWARD: [1, 2]}))
    preamble = (
        r"\documentclass[twocolumn]{article}\usepackage{array,booktabs,graphicx}\begin{document}"
    )
    Path("paper.tex").write_text(f"{preamble}\n{table}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


@given(st.lists(st.text("ab", max_size=30), max_size=5))
def test_values_that_differ_are_not_shortened_alike(texts):
    assert len(set(shortened(texts, 9))) == len(set(texts))


def test_a_long_value_keeps_the_part_that_differs():
    texts = [f"dense(relu(dense(relu(dense(x, 64)), {n})), labels.dim)" for n in (16, 32)]
    assert shortened(texts, 15) == ["…4)), 16)), la…", "…4)), 32)), la…"]


def test_runs_are_grouped_by_all_but_seed_and_fold(capsys):
    errors = {0.1: [0.30, 0.34, 0.26], 0.2: [0.11, 0.15, 0.10]}
    for rate, found in errors.items():
        for n, err in enumerate(found):
            config = {"rate": rate, "seed": n // 2, "reader": {"split": {"fold": n % 2}}}
            stored_run(f"outputs/{rate}-{n}", err, config)
    shutil.copytree("outputs/0.1-0", "outputs/copy")
    assert main(["runs", "--group", "--sort", "test.err", "--format", "json"]) == 0
    out, err = capsys.readouterr()
    assert "left out 1 of 7" in err
    assert json.loads(out) == [
        {
            "rate": rate,
            "n": 3,
            "test.err": pytest.approx(np.mean(errors[rate])),
            "test.err deviation": pytest.approx(np.std(errors[rate], ddof=1)),
        }
        for rate in (0.2, 0.1)
    ]
    main(["runs", "rate=0.2", "--format", "markdown"])
    assert "| experiment | 3 | 0.120 ± 0.026 |" in capsys.readouterr().out
    main(["runs", "--format", "latex"])
    assert r"0.2 & 3 & $\mathbf{0.120}\,{\scriptstyle\pm\,0.026}$" in capsys.readouterr().out
    assert main(["report", "outputs", "-o", "all.html"]) == 0
    assert "0.300 ± 0.040" in Path("all.html").read_text()
