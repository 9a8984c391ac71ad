"""What the page, the plots and the summary of a custom report show. Its first metric leads."""

from collections.abc import Iterator

from evalspark.core.info import ReportInfo
from evalspark.inference.paired import difference_name
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import blank, ends, interval_marks, metric_axis
from evalspark.render.data import View
from evalspark.render.findings import undefined
from evalspark.render.marks import INK, Blank, Chart, Figure
from evalspark.render.outline import Answer, Finding, Outline, Plot, SectionPlan
from evalspark.render.paired import (
    against_baseline,
    best_model,
    comparison_table,
    difference_chart,
    leader,
)
from evalspark.render.tables import name

_MOST_METRICS = 4
_MOST_MODELS = 25


def findings(view: View) -> Iterator[Finding | None]:
    main, *others = view.content.outline.main_metrics[:_MOST_METRICS]
    answer = best_model(view, difference_name(main)) if _tells_models_apart(view, main) else None
    yield answer or _value(view, main)
    yield from against_baseline(view, difference_name(main))
    for metric in others:
        words = view.words(metric)
        if view.value(metric) is None:
            yield undefined(words.title, view[metric])
        elif view[metric].interval and _tells_models_apart(view, metric):
            verdict = leader(view, difference_name(metric), by=metric)
            subject = f"By {words.in_sentence}, " if words.better else ""
            yield verdict and Finding(subject + verdict.lead, verdict.detail)


def _tells_models_apart(view: View, metric: str) -> bool:
    is_of_models = not view.settings["metrics"][metric].get("lacks_difference")
    return is_of_models and len(view.info.models) > 1


def _value(view: View, metric: str) -> Finding:
    estimate = view[metric]
    if estimate.value is None:
        return undefined(estimate.words.title, estimate)
    detail = (
        f"Its 95% interval is {estimate.interval}, on {view.units}." if estimate.interval else ""
    )
    note = f" Note: {estimate.note}." if estimate.note else ""
    return Answer(f"{estimate.words.title} is {estimate.text}.", (detail + note).strip())


def _chosen(view: View, metric: str | None) -> str:
    return view.content.outline.main if metric is None else view.checked_metric(metric)


def models_chart(view: View, metric: str | None = None) -> Figure:
    metric = _chosen(view, metric)
    words = view.words(metric)
    peers = [peer for peer in view.peers() if peer.value(metric) is not None]
    if not peers:
        return blank(words.title, view, metric)
    peers.sort(key=lambda peer: peer.value(metric) or 0, reverse=not words.lower_is_better)
    caption = f"{words.better.capitalize()} is better." if words.better else ""
    if len(peers) > _MOST_MODELS:
        caption += f" The first {_MOST_MODELS} of {len(peers)} models."
    figures = ends([peer[metric] for peer in peers[:_MOST_MODELS]])
    y = marks.row_axis([peer.name for peer in peers[:_MOST_MODELS]])
    layers = interval_marks(figures, INK)
    return Chart(words.title, metric_axis(words, figures), y, layers, caption.strip())


def comparison_chart(view: View, metric: str | None = None) -> Figure:
    return difference_chart(view, difference_name(_chosen(view, metric)))


def _charts(view: View) -> list[Figure]:
    """For each of the first metrics, all models' values, and their differences."""
    charts = []
    for metric in view.content.outline.main_metrics[:_MOST_METRICS]:
        if _tells_models_apart(view, metric):
            charts.append(models_chart(view, metric))
            if view.settings["baseline"]:
                charts.append(comparison_chart(view, metric))
    return [chart for chart in charts if not isinstance(chart, Blank)]


def _heading(info: ReportInfo) -> str:
    models = f.listed([name(model) for model in info.models], 3)
    label = info.settings["label"]
    return f"Metrics of {models}" + (f" against '{name(label)}'" if label else "")


OUTLINE = Outline(
    "Custom metrics",
    heading=_heading,
    findings=(findings,),
    plots={
        "models": Plot(models_chart, "metrics", "all"),
        "comparison": Plot(comparison_chart, "comparison", "all", needs="baseline="),
    },
    sections=(SectionPlan("How do the models compare?", (_charts,)),),
    side_by_side=(comparison_table,),
    shared_tables=(comparison_table,),
    slices_title="Slice by slice",
)
