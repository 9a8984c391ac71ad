"""What a regression report shows of amounts and rates: deviance, Lorenz curve and double lift."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import blank, model_line
from evalspark.render.data import View
from evalspark.render.findings import undefined
from evalspark.render.marks import INK, Band, Blank, Chart, Dots, Figure, Line, Mark
from evalspark.render.outline import Finding
from evalspark.render.paired import against_baseline, best_model
from evalspark.render.tables import Column, DisplayTable, interval_column, name, table_of

_FAMILIES = {0: "normal", 1: "Poisson", 2: "gamma", 3: "inverse Gaussian"}
_OF_PLAIN_ERRORS = "mae", "baseline_rmse", "r2", "median_ae", "max_error", "mape", "wape"
_FAR_OFF = 0.05


def has_power(view: View) -> bool:
    return view.settings.get("tweedie_power") is not None


def is_of_amounts(view: View) -> bool:
    """Whether the settings say that the label is a claim, a count or the like."""
    return has_power(view) or bool(view.settings.get("exposure"))


def facts(view: View) -> list[str]:
    exposure, power = (view.settings.get(key) for key in ("exposure", "tweedie_power"))
    phrases = [f"per unit of {name(exposure)}"] if exposure else []
    if power is not None:
        family = _FAMILIES.get(power)
        phrases.append(f"{family} deviance" if family else f"Tweedie deviance of power {power:g}")
    return phrases


def condition(view: View, metric: str) -> str | None:
    """Each kind of report leaves the other's metrics to the list of all metrics."""
    if has_power(view):
        return None if metric in _OF_PLAIN_ERRORS else ""
    return None if metric in ("observed_expected", "gini") and not is_of_amounts(view) else ""


def deviance_findings(view: View) -> Iterator[Finding | None]:
    """They take the place of those on the errors, which say little where most labels are 0."""
    yield best_model(view, "deviance_difference", flaw=_flaw)
    yield from against_baseline(view, "deviance_difference")
    share = view["d2"]
    if share.value is None:
        yield undefined("The deviance that is explained", share)
        return
    flat = "a flat rate" if view.settings.get("exposure") else "predicting the mean"
    figures = (
        f"Its deviance is {view['deviance'].text}, and D-squared is "
        f"{share.with_uncertainty}{view.on_units}."
    )
    if not evidence.sign_against(view, "d2", 0):
        yield Finding(f"The model cannot be told from {flat}.", figures, alarming=True)
    elif share.value < 0:
        yield Finding(f"The model is worse than {flat}.", figures, alarming=True)
    else:
        yield Finding(f"The model has {f.percent(share.value)} less deviance than {flat}.", figures)


def _flaw(view: View) -> str:
    side = evidence.sign_against(view, "observed_expected", 1)
    is_far_off = abs((view.value("observed_expected") or 1) - 1) >= _FAR_OFF
    return f"its predictions run {'low' if side > 0 else 'high'}" if side and is_far_off else ""


def amount_findings(view: View) -> Iterator[Finding]:
    """Whether the level is right, and whether the order is."""
    if not is_of_amounts(view):
        return
    balance, gini = view["observed_expected"], view["gini"]
    if balance.value:
        detail = f"Observed over expected is {balance.with_uncertainty}{view.on_units}."
        gap = 1 / balance.value - 1
        if evidence.sign_against(view, "observed_expected", 1):
            side = "high" if gap > 0 else "low"
            lead = f"In total, the predictions are {f.percent(abs(gap))} too {side}."
            yield Finding(lead, detail, alarming=abs(gap) >= _FAR_OFF)
        elif balance.interval:
            yield Finding("The predicted total is within chance of the observed one.", detail)
    if gini.value is None:
        return
    detail = f"The Gini is {gini.with_uncertainty}, where a random order gives 0."
    if evidence.sign_against(view, "gini", 0) > 0:
        exposure, outcome = (
            view.column("lorenz", f"{side}_share") for side in ("exposure", "outcome")
        )
        top = f.percent(1 - float(np.interp(0.9, exposure, outcome)))
        lead = f"The highest tenth of the {units(view)}, by prediction, has {top} of the outcome."
        yield Finding(lead, detail)
    else:
        yield Finding(
            "The order of the predictions is not shown to beat chance.", detail, alarming=True
        )


def units(view: View) -> str:
    return "exposure" if view.settings.get("exposure") else "rows"


def lorenz_chart(views: Sequence[View]) -> Figure:
    title, drawn = "Lorenz curve", [view for view in views if view.rows("lorenz")]
    if not drawn:
        return blank(title, views[0], "gini")
    lines = [
        model_line(
            v,
            v.column("lorenz", "exposure_share"),
            v.column("lorenz", "outcome_share"),
            f"Gini {v['gini'].text}",
        )
        for v in drawn
    ]
    return Chart(
        title,
        marks.share_axis(f"Share of the {units(drawn[0])}, from the lowest prediction up"),
        marks.share_axis("Share of the outcome"),
        [*lines, marks.diagonal("Random order")],
        "The further a curve sags, the better the model tells low from high. It says nothing of "
        "the level: twice the predictions give the same curve.",
    )


def challenger_of(view: View) -> View | None:
    """This model, or on the baseline's page the first of the others."""
    return next((peer for peer in (view, *view.peers()) if peer.rows("double_lift")), None)


def double_lift_chart(view: View) -> Figure:
    title, model = "Double lift", challenger_of(view)
    if model is None:
        return Blank(title, "Not drawn: the baseline has no prediction above 0 here.")
    baseline = next(peer for peer in view.peers() if peer.model == view.settings["baseline"])
    groups = model.column("double_lift", "group") - 1
    ours, theirs, actual = (
        model.column("double_lift", f"mean_{n}") for n in ("prediction", "baseline", "label")
    )
    low, high = model.interval_columns("double_lift", "mean_label")
    band = Band(groups, low, high, "95% interval", INK)
    layers: list[Mark] = [band] if band.points.shape[1] > 1 else []
    layers += [model_line(model, groups, ours), model_line(baseline, groups, theirs)]
    layers += [Line(groups, actual, "Actual", INK, width=1.2), Dots(groups, actual, size=6)]
    return Chart(
        f"{title} of {model.name} against {baseline.name}",
        marks.categories(
            "Tenth of the two predictions' ratio, lowest first", [*map(str, range(1, 11))]
        ),
        marks.fitted("Mean", ours, theirs, actual, band.points[1:]),
        layers,
        "The models disagree most at the two ends. The better one is that whose line the actual "
        "values follow there.",
    )


def double_lift_table(view: View) -> DisplayTable | None:
    if (model := challenger_of(view)) is None:
        return None
    rows = model.rows("double_lift")
    write = f.scores(row["mean_prediction"] for row in rows)
    columns: list[Column] = [
        ("Tenth", "group", f.count),
        ("Exposure" if view.settings.get("exposure") else "Count", "count", f.count),
        ("Min ratio", "min_ratio", f.ratio),
        ("Max ratio", "max_ratio", f.ratio),
        ("Mean prediction", "mean_prediction", write),
        ("Mean of the baseline", "mean_baseline", write),
        ("Mean actual", "mean_label", write),
        interval_column("Mean actual", "mean_label", write),
    ]
    return table_of(
        f"Tenths of {model.name} over {name(view.settings['baseline'])}",
        rows,
        columns,
        deciding=("Tenth", "Mean prediction", "Mean of the baseline", "Mean actual"),
    )
