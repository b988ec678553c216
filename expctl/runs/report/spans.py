"""The charts of what `log_every` recorded within epochs."""

from collections import defaultdict
from collections.abc import Iterator

from expctl.runs.records.results import titles
from expctl.runs.records.spans import read_spans
from expctl.runs.records.stored import StoredRun
from expctl.runs.report.charts import Point, Series, chart, drawable
from expctl.runs.report.markup import Html


def span_charts(run: StoredRun) -> Iterator[Html]:
    """By update: each node, each criterion's gradient norm, and the rate."""
    found = zip(titles(run.results), read_spans(run.folder, run.results), strict=True)
    logged = {title: spans for title, spans in found if spans}
    for title, spans in logged.items():
        curves: dict[str, list[Point]] = defaultdict(list)
        for span in spans:
            norms = {f"gradient norm of {name}": x for name, x in span.gradient_norm.items()}
            for name, value in (span.metrics | norms | span.rate).items():
                curves[name] += [(span.step, value)] if drawable(value) else []
        for name, points in curves.items():
            heading = f"{title}: {name}" if len(logged) > 1 else name
            yield chart(heading, "update", [Series("training", points)])
