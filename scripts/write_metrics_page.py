"""Write docs/metrics.md from the metrics' declarations."""

import math
from pathlib import Path

from evalspark.core.metric import Metric
from evalspark.registry import OF_REPORTS, TASKS, declared

PAGE = Path(__file__).parents[1] / "docs" / "metrics.md"
INTRODUCTION = """\
# Metrics

<!-- Written by scripts/write_metrics_page.py from each task's `metrics` module. -->

Each metric is a row of the report's `metrics` table. If it is undefined, or needs an argument that
was not given, its `value` is null and `note` gives the reason. `error_bound` is 0 for an exact
value, and null where [no bound is proven](grid.md).

When several thresholds are equally good, the one that selects the fewest rows is reported. `at=`
adds [metrics at operating points](decisions.md#operating-points), such as `recall@fpr=0.01`.

## Intervals

Each metric that is marked as an estimate has [a 95% interval](uncertainty.md), from `ci_low` to
`ci_high`. In a task that takes `baseline=`, one that depends on the model also has a paired
difference, which is named `<metric>_difference` unless it is listed here.
"""


def row(metric: Metric) -> str:
    limits = {
        (True, True): f"{metric.low:g} to {metric.high:g}",
        (True, False): f"from {metric.low:g}",
        (False, True): f"up to {metric.high:g}",
    }.get((math.isfinite(metric.low), math.isfinite(metric.high)), "")
    name, meaning = metric.name, metric.meaning
    if meaning.startswith("@"):  # such as "@k: "
        point, _, meaning = meaning.partition(": ")
        name += point
    is_estimate = "yes" if metric.is_estimate else ""
    return f"| `{name}` | {meaning} | {limits} | {metric.better or ''} | {is_estimate} |\n"


def section(title: str, lead: str, rows: list[str]) -> str:
    header = "| metric | meaning | range | better | estimate |\n| --- | --- | --- | --- | --- |\n"
    return f"\n## {title}\n\n{lead}\n\n{header}{''.join(rows)}"


def page() -> str:
    rows = {
        task: [
            row(metric)
            for name, metric in declared(task).items()
            if name != f"{metric.difference_of}_difference"
            if not name.startswith("top_") or name == "top_2_accuracy"  # one stands for all k
        ]
        for task in TASKS | OF_REPORTS
    }
    shared = [line for line in rows["binary"] if all(line in rows[task] for task in TASKS)]
    parts = [INTRODUCTION, section("Every task", "All evaluations count their rows.", shared)]
    for task, functions in (TASKS | OF_REPORTS).items():
        lead = f"These come from {' and '.join(f'`es.{name}`' for name in functions)}."
        own = [line for line in rows[task] if line not in shared]
        if task == "custom":
            lead += " Its other metrics are [your own](custom.md)."
        parts.append(section(task.capitalize(), lead, own))
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
