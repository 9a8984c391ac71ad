"""The grids of cross-validation, least squares and feature selection."""

from collections.abc import Sequence

from evalspark.render import formats as f
from evalspark.render import words
from evalspark.render.data import Row, View
from evalspark.render.grids.grid import Column, Grid, grid_of, name, plain


def ranked(view: View) -> list[Row]:
    """The candidates, best first. One that could not be ranked comes last."""
    rows = [row for peer in view.peers() for row in peer.rows("ranking")]
    return sorted(rows, key=lambda row: (row["rank"] is None, row["rank"]))


def ranking(view: View) -> Grid | None:
    rows = ranked(view)
    if len(rows) < 2:
        return None
    metric = rows[0]["metric"]
    write = words.format_of(metric)
    columns: list[Column] = [
        ("Candidate", "model", name),
        ("Rank", "rank", f.count),
        (words.title(metric), "value", write),
        ("Standard deviation", "standard_deviation", write),
        ("Pooled", "pooled", write),
        ("Folds", "folds", f.count),
        ("Note", "note", plain),
    ]
    return grid_of(f"Candidates ranked by {words.in_sentence(metric)}", rows, columns)


def folds(view: View, metrics: Sequence[str]) -> Grid | None:
    found = {row["metric"]: row for row in view.rows("folds") if row["mean"] is not None}
    headings = {
        "mean": "Mean",
        "standard_deviation": "Standard deviation",
        "min": "Lowest",
        "max": "Highest",
        "pooled": "Pooled",
    }
    rows = [
        {**found[metric], "metric": words.title(metric)}
        | {key: words.format_of(metric)(found[metric][key]) for key in headings}
        for metric in metrics
        if metric in found
    ]
    columns: list[Column] = [
        ("Metric", "metric", plain),
        *((heading, key, str) for key, heading in headings.items()),
        ("Folds", "folds", f.count),
    ]
    note = "Pooled is the metric of all out-of-fold predictions together."
    return grid_of("Over the folds", rows, columns, note)


def in_input_order(view: View) -> list[Row]:
    """The coefficients, with the intercept first."""
    order = {feature: index for index, feature in enumerate(view.settings["features"])}
    return sorted(view.rows("coefficients"), key=lambda row: order.get(row["feature"], -1))


def coefficients(view: View) -> Grid | None:
    columns: list[Column] = [
        ("Feature", "feature", name),
        ("Coefficient", "coefficient", f.amount),
        ("Std. error", "standard_error", f.amount),
        ("95% low", "ci_low", f.amount),
        ("95% high", "ci_high", f.amount),
        ("t", "t", f.times),
        ("p-value", "p_value", f.p_value),
        ("Note", "note", plain),
    ]
    note = "The features were chosen on these same rows, so p-values and intervals are optimistic."
    rows = in_input_order(view)
    return grid_of("Coefficients", rows, columns, note if view.source.has("steps") else "")


def move(step: Row) -> str:
    return (
        step["action"] if step["feature"] is None else f"{step['action']} {name(step['feature'])}"
    )


def steps(view: View) -> Grid | None:
    rows = [{**row, "move": f"{row['step']}. {move(row)}"} for row in view.rows("steps")]
    columns: list[Column] = [
        ("Step", "move", plain),
        ("Features", "features", f.count),
        ("p-value", "p_value", f.p_value),
        ("R2", "r2", f.ratio),
        ("Adjusted R2", "adjusted_r2", f.ratio),
        ("AIC", "aic", f.times),
        ("BIC", "bic", f.times),
        ("Cp", "mallows_cp", f.times),
    ]
    return grid_of("Selection steps", rows, columns)
