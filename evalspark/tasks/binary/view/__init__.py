"""What the page, the plots and the summary of a binary report show."""

from evalspark.render.data import View
from evalspark.render.marks import Figure
from evalspark.render.outline import Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.paired import comparison_plot
from evalspark.tasks.binary.view import (
    calibration,
    cutoffs,
    findings,
    grades,
    operating_points,
    panels,
    ranking,
    tables,
    targeting,
)

_SCRIPTS = "curve profit profit_sentence zoom profit_chart profit_tables amounts control"


def _targeting_title(view: View) -> str:
    return f"Whom to {cutoffs.terms_of(view).act}, and what it earns"


def _calibration(view: View) -> Figure:
    """Scores share an axis only if they are all probabilities."""
    probabilities = [peer for peer in view.overlaid() if peer.value("brier") is not None]
    return calibration.chart(probabilities if view in probabilities else [view])


def _calibration_title(view: View) -> str:
    is_known = view.value("brier") is not None
    return "Can the probabilities be trusted?" if is_known else "What does a score mean?"


OUTLINE = Outline(
    "Binary classification",
    main_metrics=names(
        "roc_auc gini partial_auc average_precision ks h_measure log_loss brier ece "
        "calibration_slope accuracy precision recall f1 max_profit expected_max_profit "
        "grade_p_value hosmer_lemeshow_p_value grade_concentration"
    ),
    slice_metrics=names("roc_auc prevalence ks auc_difference max_profit"),
    tiles=names("roc_auc ks average_precision accuracy max_profit"),
    fairness_metrics=names("selection_rate recall fpr precision"),
    condition=cutoffs.condition,
    in_full=names(
        "threshold best_f1_threshold best_accuracy_threshold ks_threshold max_profit_threshold"
    ),
    write_threshold=cutoffs.printed,
    proper_names=("Gini", "Brier", "Matthews", "Cohen's", "Hosmer-Lemeshow"),
    facts=(findings.facts,),
    findings=(findings.findings,),
    plots={
        "roc": Plot(ranking.roc, "roc", "each"),
        "pr": Plot(ranking.precision_recall, "thresholds", "each"),
        "lift": Plot(targeting.lift, "cumulative_response", "each"),
        "cumulative_response": Plot(targeting.cumulative_response, "cumulative_response", "each"),
        "groups": Plot(targeting.groups, "lift"),
        "profit": Plot(targeting.profit, "profit", "each", needs="profit="),
        "ks": Plot(ranking.ks, "thresholds"),
        "calibration": Plot(calibration.chart, "lift", "each"),
        "grades": Plot(grades.chart, "grades", needs="grade="),
        "decision_curve": Plot(
            calibration.decision_curve, "thresholds", "each", on_page=calibration.has_net_benefit
        ),
        "value": Plot(targeting.value, "lift", "each", on_page=lambda v: v.settings.get("value")),
        "top_lift": Plot(targeting.top_lift, "top_lift", "each", needs="under 2% positives"),
        "operating_points": Plot(operating_points.chart, "operating_points", "each", needs="at="),
        "swap_sets": Plot(
            operating_points.swap_chart,
            "swap_sets",
            needs="baseline=",
            on_page=operating_points.swap_table,
        ),
        "scores": Plot(ranking.distributions, "thresholds"),
        "confusion": Plot(ranking.confusion, "metrics", on_page=cutoffs.stated_selects),
        "comparison": comparison_plot("auc_difference"),
        "cost_ranges": Plot(ranking.cost_ranges, "cost_ranges", "all", needs="baseline="),
    },
    sections=(
        SectionPlan(
            _targeting_title,
            (
                *(panels.amounts, panels.control),
                *("top_lift", "cumulative_response", "lift", "groups", "value", "operating_points"),
                *(operating_points.table, tables.top_groups, tables.groups),
                *(tables.best_cut_offs, tables.bands),
            ),
        ),
        SectionPlan("How well does the model rank?", ("roc", "pr", "scores", "ks", "confusion")),
        SectionPlan(_calibration_title, (_calibration, "decision_curve", calibration.table)),
        SectionPlan("Does each grade keep to its rate?", ("grades", grades.table)),
    ),
    side_by_side=(
        *("comparison", "cost_ranges", "swap_sets"),
        *(tables.comparison, operating_points.swap_table, tables.cost_ranges),
    ),
    text_tables=(
        *(tables.top_groups, tables.groups, tables.best_cut_offs, tables.bands),
        *(calibration.failed_table, grades.table, operating_points.swap_table),
    ),
    shared_tables=(operating_points.table, tables.comparison, tables.cost_ranges),
    trends=TrendPlan(
        names(
            "roc_auc ks average_precision auc_difference max_profit observed_expected prevalence"
        ),
        shared=("prevalence",),
        from_zero=("prevalence",),
    ),
    column_formats={
        "percent": r"(.*_)?response|[tf]pr|perfect|roi",
        "count": r"(.*_)?positives|[tf][pn]|contacts",
        "times": r"(.*_)?lift",
    },
    table_order={
        **dict.fromkeys(("thresholds", "profit", "cumulative_response"), ("depth",)),
        **dict.fromkeys(("lift", "top_lift", "calibration"), ("group",)),
        "roc": ("fpr", "tpr"),
        "bands": ("lower",),
        "grades": ("mean_score",),
        "cost_ranges": ("cost_ratio_low",),
    },
    category_columns={"grades": {"grade": "grade"}},
    styles=(f"{__package__}/control.css",),
    scripts=tuple(f"{__package__}/{script}.js" for script in names(_SCRIPTS)),
)
