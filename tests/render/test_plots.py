import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import metrics

import evalspark as es
from evalspark.render.plots import kinds
from evalspark.report.display import content_of
from evalspark.report.report import result_of
from tests.render.samples import (
    HOSTILE,
    HOSTILE_MODEL,
    NAMES,
    credit_rows,
    ignore_float_errors,
    table_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


def line(ax, label):
    (match,) = (line for line in ax.get_lines() if line.get_label().startswith(label))
    return match.get_xydata()


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def drawn_text(ax):
    """The figure as SVG with its text kept as text, which shows what a reader would see."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return svg.getvalue()


def offered(report):
    content = content_of(result_of(report))
    names = [name for name, kind in kinds(content.outline).items() if kind.table in report.tables]
    lacking = {"periods"} if content.info.slicings else {"periods", "slices"}
    return [name for name in names if name not in lacking]


OF_ANY_SCORE = "roc pr lift cumulative_response groups ks calibration scores"
OF_PROBABILITIES = f"{OF_ANY_SCORE} decision_curve confusion"
NO_VALUE = {"value": "it needs value="}
# For each sample: the plots that are drawn, and the reason that each other one gives.
PLOTS = {
    "credit": (f"{OF_PROBABILITIES} profit slices", NO_VALUE),
    "awkward": (
        f"{OF_ANY_SCORE} profit slices",
        {**NO_VALUE, "decision_curve": "net benefit needs", "confusion": "no threshold was stated"},
    ),
    "compared": (f"{OF_PROBABILITIES} operating_points swap_sets comparison cost_ranges", NO_VALUE),
    "rare": (f"{OF_PROBABILITIES} value top_lift", {}),
    "stability": ("stability", {}),
    "regression": (
        "residuals deciles errors comparison slices",
        {"lorenz": "some labels are negative"},
    ),
    "multiclass": ("confusion classes slices", {}),
    "many_classes": ("confusion classes", {}),
    "selection": ("coefficients steps", {}),
    "validated": (f"{OF_PROBABILITIES} slices folds", NO_VALUE),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sample", NAMES)
def test_each_plot_is_drawn_or_says_why_not_and_leaves_the_settings_alone(request, sample):
    report, before = request.getfixturevalue(sample), dict(matplotlib.rcParams)
    with_data, reasons = PLOTS[sample]
    assert set(offered(report)) == {*with_data.split(), *reasons}
    for kind in offered(report):
        ax = report.plot(kind, model=report.models[0])
        assert ax.get_title("left")
        assert ax.has_data() == (kind not in reasons), kind
        if kind in reasons:
            assert ax.texts[0].get_text().startswith(f"Not drawn: {reasons[kind]}")
        pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == before


def test_roc_overlays_the_models_with_their_auc(credit):
    rows, ax = credit_rows(), credit.plot("roc")
    for model in ("logit", "tree"):
        auc = metrics.roc_auc_score(rows.label, rows[model])
        assert metrics.auc(*line(ax, f"{model} (AUC {auc:.3f})").T) == pytest.approx(auc, abs=1e-4)
    (tn, fp), (fn, tp) = metrics.confusion_matrix(rows.label, rows.logit >= 0.5)
    assert line(ax, "Stated threshold")[0] == pytest.approx([fp / (fp + tn), tp / (tp + fn)])
    assert line(ax, "Random").tolist() == [[0, 0], [1, 1]]
    assert metrics.auc(*line(ax, "Convex hull").T) > metrics.auc(*line(ax, "logit").T)


def test_the_area_under_pr_is_the_average_precision(credit):
    rows, ax = credit_rows(), credit.plot("pr", model="tree")
    expected = metrics.average_precision_score(rows.label, rows.tree)
    assert metrics.auc(*line(ax, "tree").T) == pytest.approx(expected)
    assert line(ax, "Break-even")[0] == pytest.approx(
        [credit.metric("break_even_point", "tree")] * 2
    )


def test_response_and_lift_follow_the_ranked_list(credit):
    labels = credit_rows().sort_values("logit", ascending=False).label.to_numpy()
    half = labels[: len(labels) // 2].sum() / labels.sum()
    ax = credit.plot("cumulative_response")
    assert line(ax, "logit")[50] == pytest.approx([0.5, half])
    assert line(ax, "Perfect model")[1] == pytest.approx([labels.mean(), 1])
    assert line(credit.plot("lift"), "logit")[49] == pytest.approx([0.5, 2 * half])


def test_profit_marks_the_peak_and_the_capacity(credit):
    labels = credit_rows().sort_values("logit", ascending=False).label.to_numpy()
    running, ax = np.cumsum(4 * labels - 1)[:2000], credit.plot("profit", model="logit")
    peak = [(running.argmax() + 1) / len(labels), running.max()]
    assert line(ax, "Most profitable")[0] == pytest.approx(peak)
    assert line(ax, "Capacity")[:, 0] == pytest.approx(2000 / len(labels))


def campaign_of_five(cost, budget):
    rows = [
        (1, 0.9, 0.1, 4),
        (1, 0.3, 0.9, 1),
        (1, 0.2, 0.8, 1),
        (1, 0.1, 0.7, 1),
        (0, 0.05, 0.05, 1),
    ]
    df, profit = (
        pd.DataFrame(rows, columns=["y", "a", "b", "cost"]),
        es.Profit.campaign(10, cost, budget=budget),
    )
    return ignore_float_errors(es.evaluate_binary, df, label="y", score=["a", "b"], profit=profit)


def test_with_a_cost_column_each_model_has_its_own_budget_line():
    report = campaign_of_five("cost", 4)
    ax = report.plot("profit")
    # a spends it all on its first row. b buys three rows and a quarter of the fourth.
    assert line(ax, "Budget (4) for a")[:, 0] == pytest.approx(1 / 5)
    assert line(ax, "Budget (4) for b")[:, 0] == pytest.approx(3.25 / 5)
    assert line(ax, "Most profitable")[:, 0] == pytest.approx([1 / 5, 3 / 5])
    assert line(report.plot("profit", model="b"), "Budget (4)")[:, 0] == pytest.approx(3.25 / 5)
    assert report.to_html().count("Budget (4) for b") == 2  # in the view of each model


def test_with_one_cost_for_all_rows_the_models_share_a_budget_line():
    assert line(campaign_of_five(2, 4).plot("profit"), "Budget")[:, 0] == pytest.approx(2 / 5)
    assert "Budget (10)" not in campaign_of_five(2, 10).to_html()


def test_ks_marks_the_widest_gap(credit):
    rows = credit_rows()
    fpr, tpr, _ = metrics.roc_curve(rows.label, rows.logit)
    assert np.ptp(line(credit.plot("ks", model="logit"), "KS")[:, 1]) == pytest.approx(
        max(tpr - fpr)
    )


@pytest.mark.parametrize(("model", "tolerance"), [("logit", 0.002), ("tree", 1e-12)])
def test_score_histograms_match_the_rows(credit, model, tolerance):
    rows, ax = credit_rows(), credit.plot("scores", model=model)
    for label, bars in enumerate(ax.containers):
        edges = [*(bar.get_x() for bar in bars), np.inf]
        counts = np.histogram(rows[model][rows.label == label], [-np.inf, *edges[1:]])[0]
        heights = [bar.get_height() for bar in bars]
        assert heights == pytest.approx(counts / counts.sum(), abs=tolerance)
    assert len(ax.containers) == 2
    assert line(ax, "Stated threshold")[0, 0] == 0.5


def test_infinite_and_lower_scores_are_all_counted(awkward):
    negatives, positives = awkward.plot("scores", model=HOSTILE_MODEL).containers
    means = []
    for bars in (negatives, positives):
        assert sum(bar.get_height() for bar in bars) == pytest.approx(1)
        means.append(sum(bar.get_height() * bar.get_center()[0] for bar in bars))
    assert means == pytest.approx([650, 605], abs=8)


def test_confusion_shows_the_counts_of_a_slice(credit):
    rows = credit_rows().query("job == 'fixed'")
    expected = metrics.confusion_matrix(rows.label, rows.logit >= 0.5, labels=[1, 0])
    ax = credit.plot("confusion", model="logit", where={"job": "fixed"})
    assert [text.get_text().split()[0] for text in ax.texts] == [f"{n:,}" for n in expected.ravel()]
    assert "job = fixed" in ax.get_title("left")


def test_slices_come_worst_first_whichever_way_is_better(credit):
    jobs = credit_rows().groupby("job")
    for metric, score, sign in (
        ("roc_auc", metrics.roc_auc_score, 1),
        ("brier", metrics.brier_score_loss, -1),
    ):
        expected = sorted(jobs, key=lambda job: sign * score(job[1].label, job[1].logit))
        names = row_names(credit.plot("slices", model="logit", metric=metric))
        assert [name for name in names if name != "(null)"] == [job for job, _ in expected]


@pytest.mark.parametrize("value", ["only positives", "only negatives", "no valid rows"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_slice_without_a_curve_says_why(awkward, value):
    _, ax = pyplot.subplots()
    for kind in [*(kind for kind in offered(awkward) if kind != "slices"), "roc"]:
        ax.clear()
        assert awkward.plot(kind, model="backwards", where={"a.b <i>": value}, ax=ax) is ax
    reason = "no valid rows" if value == "no valid rows" else "only one class"
    assert reason in ax.texts[0].get_text()


def test_names_stay_text(awkward):
    svg = drawn_text(awkward.plot("roc", where={"a.b <i>": HOSTILE}))
    assert "_$a^$ &lt;b&gt; (AUC" in svg
    assert "$\\frac{$" in svg
    assert "(null)" in drawn_text(awkward.plot("slices", model="backwards", by="a.b <i>"))


@pytest.mark.parametrize(
    ("kind", "keywords", "message"),
    [
        ("rock", {}, "Did you mean 'roc'"),
        ("comparison", {}, "needs baseline="),
        ("ks", {}, "Pass model="),
        ("roc", {"model": "forest"}, "no model 'forest'"),
        ("roc", {"where": {"job": "pilot"}}, "no slice"),
        ("roc", {"colour": "red"}, "no option 'colour'"),
        ("roc", {"ax": [1]}, "one matplotlib Axes"),
        ("slices", {"model": "tree", "metric": "auc"}, "no metric 'auc'"),
        ("slices", {"model": "tree", "by": "age"}, "no slicing 'age'"),
        ("slices", {"model": "tree", "most": 0}, "most must be"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_figure(credit, kind, keywords, message):
    with pytest.raises(es.InputError, match=message):
        credit.plot(kind, **keywords)
    assert pyplot.get_fignums() == []


def test_without_matplotlib_the_error_names_the_extra(credit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(es.InputError, match=r"pip install matplotlib jinja2"):
        credit.plot("roc")
    monkeypatch.undo()


def test_a_thousand_classes_show_the_most_confused(many_classes):
    ax = many_classes.plot("confusion", most=21)
    troubled = [str(c) for start in range(0, 1000, 100) for c in (start, start + 1)]
    assert row_names(ax) == [*troubled, "(others)"]
    assert set(row_names(many_classes.plot("classes", most=10))) == set(troubled[::2])


def test_a_small_confusion_matrix_is_whole(multiclass):
    ax = multiclass.plot("confusion")
    names = row_names(ax)
    assert names == ["VF", "F", "M", "L"]
    shown = {
        (names[text.get_position()[1]], names[text.get_position()[0]]): text.get_text()
        for text in ax.texts
    }
    cells = table_rows(multiclass, "confusion")
    assert shown == {(row["actual"], row["predicted"]): f"{row['count']:,.0f}" for row in cells}


def test_regression_plots_hold_every_row(regression):
    (bars,) = regression.plot("residuals", model="mars").containers
    assert sum(bar.get_height() for bar in bars) == pytest.approx(1)
    deciles = table_rows(regression, "deciles", model="timid")
    expected = sorted([row["mean_prediction"], row["mean_label"]] for row in deciles)
    assert sorted(line(regression.plot("deciles"), "timid").tolist()) == expected


def test_one_outlier_does_not_squash_the_residuals(regression):
    ax = regression.plot("residuals", model="wild")
    assert sum(bar.get_height() for bar in ax.containers[0]) == pytest.approx(1)
    assert ax.get_xlim()[1] < 5


def test_comparison_and_stability_plots_show_their_tables(compared, stability):
    (row,) = table_rows(compared, "comparison")
    interval = line(compared.plot("comparison"), "95% interval")[:2, 0]
    assert interval == pytest.approx([row["ci_low"], row["ci_high"]])
    assert len(compared.plot("cost_ranges").get_lines()) == len(table_rows(compared, "cost_ranges"))
    shares = [row["share"] for row in table_rows(stability, "stability")]
    assert sorted(line(stability.plot("stability"), "Now")[:, 0]) == sorted(shares)


def test_modeling_plots_put_the_strongest_first(selection, validated):
    assert row_names(selection.plot("coefficients"))[:2] == ["area", "age"]
    steps = selection.plot("steps")
    assert row_names(steps) == ["start", "remove noise", "remove hum"]
    assert line(steps, "Chosen")[0, 0] == pytest.approx(selection.metric("bic"))
    folds = validated.plot("folds")
    assert row_names(folds) == ["logit", "tree"]
    rows = validated.metrics.query("slice == 'fold' and metric == 'roc_auc'")
    assert sorted(line(folds, "One fold")[:, 0]) == sorted(rows.value)
