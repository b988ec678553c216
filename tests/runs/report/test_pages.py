import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.cli.main import main
from expctl.core.streams import Stream
from expctl.graph.language.builder import build_graph
from expctl.graph.options import NetworkOptions
from expctl.runner import run_plan
from expctl.runs.report import charts
from expctl.runs.report.confusion import confusion
from expctl.runs.report.markup import render
from expctl.runs.report.network import network
from tests.runs.support import plan_of, scoring, stored_run, training

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def matrix_of(labels, matrix):
    halves = [0.5] * len(labels)
    return {"labels": labels, "matrix": matrix, "precision": halves, "recall": halves, "f1": halves}


def test_a_runs_report_has_its_parts_and_keeps_text_as_text():
    test = scoring({"confusion": matrix_of(["cat", MARKUP], [[31, 4], [0, 65]])}, **{MARKUP: 0.04})
    run_plan(plan_of({"train": training(0.9, 0.5, validation=(1, 0.7)), "test": test}, name=MARKUP))
    page = Page(Path("out/report.html").read_text())
    for text in ("Learning curves", "Confusion matrix: test", "Config", "Provenance", "31", MARKUP):
        assert text in page.texts
    assert len(page.all("polyline")) == 2 and not page.all("img")
    assert not any("src" in found or "href" in found for _, found in page.tags)


def test_a_report_shows_intervals_baselines_and_the_split():
    sets = {
        "train": {"records": 1200, "classes": {"cat": 900, MARKUP: 300}},
        "test": {"records": 7, "classes": {"cat": 7}},
    }
    more = {"intervals": {"err": [0.02, 0.07]}, "baseline": {"err": 0.25}}
    more["split"] = {"options": {"stratify": MARKUP}, "sets": sets, "duplicates": 3}
    for seed, err in enumerate([0.04, 0.06]):
        run_plan(
            plan_of({"test": scoring(more, err=err)}, run_dir=f"runs/{seed}", config={"seed": seed})
        )
    page = Page(Path("runs/0/report.html").read_text())
    assert {"95%: [0.020, 0.070]\nbaseline: 0.25", "300 (25.0%)", "0 (0.0%)"} <= {*page.texts}
    assert any("equal to a training record: 3." in text for text in page.texts)
    assert not page.all("img")
    assert main(["report", "runs", "-o", "all.html"]) == 0
    texts = Page(Path("all.html").read_text()).texts
    assert texts[texts.index("baseline") - 1] == "0.250 ± 0.000" and "0.050 ± 0.014" in texts


def test_long_values_are_whole_and_stand_after_the_score():
    values = [f"dense(relu(dense(relu(dense(features, 512)), 512)), {n})" for n in (1, 2)]
    for n, value in enumerate(values):
        stored_run(f"runs/{n}", 0.1 + n, {"z": value})
    assert main(["report", "runs", "-o", "all.html"]) == 0
    html = Path("all.html").read_text().replace("<wbr>", "")
    assert re.findall("<button>(.*?)<", html)[:4] == ["#", "run", "test.err", "z"]
    assert all(f">{value}</span>" in html and f"<dd>{value}<" in html for value in values)


def test_a_long_curve_is_thinned_and_keeps_its_spike():
    points = [(n, 50.0 if n == 7777 else 1.0) for n in range(1, 10_001)]
    (line,) = Page(charts.chart("ce", "epoch", [charts.Series("x", points)])).all("polyline")
    heights = [float(point.split(",")[1]) for point in line["points"].split()]
    assert len(heights) <= charts.MOST_POINTS + 2 and heights.count(min(heights)) == 1


@given(st.lists(st.floats().filter(charts.drawable), min_size=1, max_size=5))
def test_every_point_lies_within_the_chart(values):
    dots = Page(charts.chart("", "", [charts.Series("", list(enumerate(values)))])).all("circle")
    assert len(dots) == len(values)
    assert all(charts.TOP <= float(dot["cy"]) <= charts.BOTTOM for dot in dots)


def test_many_classes_show_the_commonest_mistakes():
    matrix = [[9 * (row == column) for column in range(100)] for row in range(100)]
    matrix[3][70] = 3
    texts = Page(render(confusion(matrix_of([f"c{n}" for n in range(100)], matrix)))).texts
    assert texts[4:8] == ["c3", "c70", "3", "25.0%"]


def test_a_recurrent_network_is_drawn_with_its_loop_and_no_box_overlaps():
    nodes = {
        "e": "dense(x, 4)",
        "before": "past_value(h, shape=[4])",
        "h": "tanh(e + dense(before, 4))",
        "z": "dense(h + e, 2)",
        "ce": "squared_error(y, z)",
    }
    streams = {"x": Stream((3,), axis="steps"), "y": Stream((2,), axis="steps")}
    page = Page(render(network(build_graph(NetworkOptions(nodes=nodes, criterion="ce"), streams))))
    assert f"{(3 + 1) * 4 + (4 + 1) * 4 + (4 + 1) * 2} parameters in 7 nodes" in page.texts
    assert [path.get("class") for path in page.all("path")].count("edge loop") == 1
    boxes = sorted((float(r["y"]), float(r["x"]), float(r["width"])) for r in page.all("rect"))
    assert len(boxes) == 7
    for (y, x, width), (next_y, next_x, _) in zip(boxes, boxes[1:], strict=False):  # noqa: RUF007
        assert y < next_y or x + width < next_x


PROBE = """<script>
const table = document.querySelector("table.sortable"), seen = [];
const order = () => [...table.tBodies[0].rows].map((row) => row.cells[1].textContent).join("");
const rate = [...table.tHead.rows[0].cells].find((cell) => cell.textContent === "rate");
seen.push(order()); rate.click(); seen.push(order()); rate.click(); seen.push(order());
seen.push([...document.querySelectorAll("svg")].filter((s) => s.clientWidth > 300).length);
seen.push(document.documentElement.scrollWidth <= innerWidth);
document.title = seen.join(" ");
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_browser_draws_a_set_of_runs_and_sorts_its_ranking():
    for name, err, rate in [("a", 0.3, 10), ("b", 0.1, 9), ("c", 0.2, 1e-05)]:
        stored_run(f"runs/{name}", err, {"rate": rate})
    assert main(["report", "runs", "-o", "all.html"]) == 0
    html = Path("all.html").read_text()
    assert [link["href"] for link in Page(html).all("a")] == [
        f"runs/{n}/report.html" for n in "bca"
    ]
    Path("all.html").write_text(html + PROBE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [f"--user-data-dir={Path('profile').absolute()}", "--window-size=1100,800"]
    command = [CHROMIUM, *flags, "--dump-dom", Path("all.html").absolute().as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    # By score, by rising rate, by falling rate; a chart of scores and one of curves; no overflow.
    assert re.search("<title>(.*?)</title>", shown)[1] == "bca cba abc 2 true"
