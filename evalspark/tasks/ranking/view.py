"""What the page, the plots and the summary of a ranking report show."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from evalspark.core.errors import unknown
from evalspark.inference.paired import difference_name
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import blank, metric_axis, model_line
from evalspark.render.data import Row, View, numbers
from evalspark.render.findings import undefined
from evalspark.render.marks import GREY, Chart, Dots, Figure, Line, Mark
from evalspark.render.outline import Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.paired import against_baseline, best_model, comparison_table, difference_chart
from evalspark.render.tables import Column, DisplayTable, name, table_of
from evalspark.tasks.ranking.metrics import AT_CUTOFF

_CAPTIONS = {
    "ndcg": "1 is the best possible order of the top k.",
    "precision": "The share of the top k places that hold a relevant item.",
    "recall": "The share of a query's relevant items that are in its top k.",
    "hit_rate": "The share of the queries with a relevant item in the top k.",
}


def facts(view: View) -> list[str]:
    total = (view.value("queries") or 0) + (view.value("skipped_queries") or 0)
    query = " x ".join(map(name, view.settings["query"]))
    phrases = [f"{f.plural(total, 'query', 'queries')} in '{query}'"]
    if view.lowest_first:
        phrases.append("lowest score first")
    return phrases


def findings(view: View) -> Iterator[Finding | None]:
    k = view.settings["k"][0]
    if view.value(f"ndcg@{k}") is None:
        yield undefined("The ranking", view[f"ndcg@{k}"])
        return
    yield best_model(view, difference_name(f"ndcg@{k}"))
    yield from against_baseline(view, difference_name(f"ndcg@{k}"))
    yield _against_chance(view, k)
    hits = f.amount(round((view.value(f"precision@{k}") or 0) * k, 2))
    yield Finding(
        f"{view[f'hit_rate@{k}'].text} of the queries have a relevant item in the top {k:,}.",
        f"The mean number of relevant items there is {hits}, and the recall is "
        f"{view[f'recall@{k}'].text}.",
    )
    if skipped := view.value("skipped_queries"):
        queries = view.value("queries") or 0
        yield Finding(
            f"{f.plural(skipped, 'query has', 'queries have')} no relevant item.",
            f"The figures are means over the other {f.count(queries)}, "
            f"{f.percent(queries / (queries + skipped))} of all queries.",
        )


def _against_chance(view: View, k: int) -> Finding:
    ndcg, random, auc = view[f"ndcg@{k}"], view[f"random_ndcg@{k}"], view["group_auc"]
    detail = (
        f"Its nDCG at {k:,} is {ndcg.with_uncertainty} on {view.units}, where a random order "
        f"gives {random.text}."
    )
    if auc.value is not None:
        share = f.percent(auc.value)
        detail += f" It puts a relevant item above an irrelevant one {share} of the time."
    sign = evidence.sign_against(view, f"ndcg@{k}", random.value or 0)
    detail += evidence.allowance(view)
    if sign:
        way = "better" if sign > 0 else "worse"
        return Finding(f"{view.name} ranks {way} than chance.", detail, alarming=sign < 0)
    if not ndcg.interval:
        return Finding(f"{view.name} was not tested against a random order.", detail)
    return Finding(f"{view.name} cannot be told from a random order.", detail, alarming=True)


def cutoff_chart(metric: str, views: Sequence[View]) -> Figure:
    words = views[0].words(metric)
    title = f"{words.title} in the top k"
    curves = [[row for row in view.rows("cutoffs") if row["metric"] == metric] for view in views]
    if not curves[0]:
        return blank(title, views[0], "mrr")
    x = np.arange(len(curves[0]))
    layers: list[Mark] = []
    for view, rows in zip(views, curves, strict=True):
        value, low, high = (numbers(rows, name) for name in ("value", "ci_low", "ci_high"))
        colour = view.colour
        layers += [model_line(view, x, value), Dots(x, value, colour=colour, size=5)]
        layers.append(marks.segments(x, low, x, high, colour, width=1.2))
    layers.append(Line(x, numbers(curves[0], "random"), "Random order", GREY, "dashed", 1.2))
    across = marks.categories("Cutoff k", [f.count(row["k"]) for row in curves[0]])
    up = metric_axis(words, 0, *(mark.y for mark in layers if isinstance(mark, Line)))
    return Chart(title, across, up, layers, f"{_CAPTIONS[metric]} The strokes are 95% intervals.")


def comparison_chart(view: View, metric: str | None = None) -> Figure:
    compared = [row["metric"] for peer in view.peers() for row in peer.rows("comparison")]
    if metric is not None and metric not in compared:
        raise unknown("compared metric", metric, dict.fromkeys(compared))
    return difference_chart(view, difference_name(metric or view.content.outline.main))


def cutoffs_table(view: View) -> DisplayTable | None:
    rows: dict[int, Row] = {}
    for row in view.rows("cutoffs"):
        rows.setdefault(row["k"], {"k": row["k"]})[row["metric"]] = row["value"]
    columns: list[Column] = [("Top k", "k", f.count)]
    columns += [(view.words(name).title, name, view.words(name).write) for name in AT_CUTOFF]
    return table_of("At each cutoff", list(rows.values()), columns)


OUTLINE = Outline(
    "Ranking",
    main_metrics=names("ndcg@* precision@* recall@* hit_rate@* mrr map group_auc"),
    slice_metrics=names("ndcg@* mrr map group_auc queries"),
    tiles=names("ndcg@* mrr map group_auc"),
    heading="Ranking by '{label}' with {models}",
    facts=(facts,),
    findings=(findings,),
    plots={
        **{m: Plot(partial(cutoff_chart, m), "cutoffs", "each") for m in AT_CUTOFF},
        "comparison": Plot(comparison_chart, "comparison", "all", needs="baseline="),
    },
    sections=(SectionPlan("How good is the top of the list?", (*AT_CUTOFF, cutoffs_table)),),
    side_by_side=("comparison", comparison_table),
    text_tables=(cutoffs_table,),
    shared_tables=(comparison_table,),
    trends=TrendPlan(names("ndcg@* mrr map group_auc"), shared=("queries",)),
    table_order={"cutoffs": ("k",)},
)
