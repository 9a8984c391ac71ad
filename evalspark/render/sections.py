"""What the page shows for one model and slice, and in which order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evalspark.render import cutoffs, words
from evalspark.render import formats as f
from evalspark.render.control import control
from evalspark.render.data import View
from evalspark.render.grids import binary, common, modeling, multiclass, regression
from evalspark.render.outline import Outline
from evalspark.render.plots import figure, kinds

_MOST_OVERLAID = 5
_MOST_COMPARED = 20
_ALL_STOPS = 6000  # of the cut-off controls of one slice, shared among the models


@dataclass
class Section:
    """`items` are figures, grids or a control; the template picks a macro by their `kind`."""

    title: str
    items: list[Any]


@dataclass(frozen=True)
class Tile:
    title: str
    value: str
    detail: str


_TILES = {
    "binary": ("roc_auc", "ks", "average_precision", "accuracy", "max_profit"),
    "regression": ("rmse", "mae", "baseline_rmse", "r2"),
    "multiclass": ("accuracy", "balanced_accuracy", "f1_macro", "roc_auc_macro"),
    "linear": ("r2", "adjusted_r2", "rmse", "loocv_rmse"),
    "stability": ("psi", "rows"),
}


def tiles(view: View) -> list[Tile]:
    found = []
    for estimate in (view[metric] for metric in _TILES[view.source.info.task]):
        if estimate.value is not None:
            error = f"error bound {f.bound(estimate.error_bound)}" if estimate.error_bound else ""
            detail = ", ".join(
                filter(None, [estimate.interval and f"95%: {estimate.interval}", error])
            )
            found.append(Tile(words.title(estimate.metric), estimate.text, detail))
    return found


def sections(view: View, outline: Outline) -> list[Section]:
    own = _BY_TASK[view.source.info.task](view) if view.value("rows") else []
    found = [
        _validation(view, outline),
        *own,
        _comparison(view, outline),
        Section("", [common.all_metrics(view)]),
    ]
    for section in found:
        section.items = [item for item in section.items if item]
    return [section for section in found if section.items]


def _figures(view: View, *names: str) -> list[Any]:
    """The plots of these kinds that the report has tables for."""
    others = [peer for peer in view.peers() if peer is not view]
    others.sort(key=lambda peer: peer.model != view.settings.get("baseline"))
    known, views = kinds(view.source.info.task), [view, *others][:_MOST_OVERLAID]
    # Scores share an axis only if they are all probabilities.
    alike = [v for v in views if v is view or None not in (v.value("brier"), view.value("brier"))]
    return [
        figure(name, alike if name == "calibration" else views)
        for name in names
        if view.source.has(known[name].table)
    ]


def _binary(view: View) -> list[Section]:
    terms, has_profit = cutoffs.terms(view), view.source.has("profit")
    stops = max(_ALL_STOPS // len(view.source.info.models), 100)
    return [
        Section(
            f"Whom to {terms.act}{', and what it earns' if has_profit else ''}",
            [
                control(view, min(stops, 2000)),
                *_figures(view, "cumulative_response", "profit", "groups", "lift"),
                binary.groups(view),
                binary.best_cut_offs(view),
                binary.bands(view),
            ],
        ),
        Section(
            "Is the model sound?",
            _figures(view, "roc", "pr", "calibration", "scores", "ks")
            + (_figures(view, "confusion") if view.value("threshold") is not None else []),
        ),
    ]


def _regression(view: View) -> list[Section]:
    items = [*_figures(view, "errors", "residuals", "deciles"), regression.deciles(view)]
    return [Section("How large are the errors, and where?", items)]


def _multiclass(view: View) -> list[Section]:
    items = [
        *_figures(view, "confusion", "classes"),
        multiclass.confusions(view),
        multiclass.classes(view),
    ]
    return [Section("Which classes are confused?", items)]


def _stability(view: View) -> list[Section]:
    items = [*_figures(view, "stability"), binary.stability(view)]
    return [Section("Where have the scores moved?", items)]


def _linear(view: View) -> list[Section]:
    return [
        Section(
            "Which features matter?", [*_figures(view, "coefficients"), modeling.coefficients(view)]
        ),
        Section("How they were chosen", [*_figures(view, "steps"), modeling.steps(view)]),
    ]


def _validation(view: View, outline: Outline) -> Section:
    items = []
    if view.rows("folds"):
        folds = modeling.folds(view, outline.main_metrics)
        items = [*_figures(view, "folds"), modeling.ranking(view), folds]
    return Section("How much do the folds differ?", items)


def _comparison(view: View, outline: Outline) -> Section:
    peers, items = view.peers(), list[Any]()
    if len(peers) > 1:
        items.append(common.main_metrics(peers[:_MOST_COMPARED], outline.metrics(view)))
        if len(peers) > _MOST_COMPARED:
            items[0].note += f" The first {_MOST_COMPARED} of {len(peers)} models."
    if view.source.has("comparison"):
        items += _figures(view, "comparison", "cost_ranges")
        items += [binary.comparison(view), binary.cost_ranges(view)]
    return Section("The models side by side", items)


_BY_TASK: dict[str, Callable[[View], list[Section]]] = {
    "binary": _binary,
    "regression": _regression,
    "multiclass": _multiclass,
    "stability": _stability,
    "linear": _linear,
}
