"""The subcommands, and the settings that each takes."""

from dataclasses import dataclass

from evalspark.cli import options as o
from evalspark.cli.options import Option

Groups = dict[str, tuple[Option, ...]]


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    example: str
    groups: Groups

    @property
    def options(self) -> dict[str, Option]:
        return {option.key: option for group in self.groups.values() for option in group}


_WRITING: Groups = {"output": (*o.STORE, *o.RESULTS), "running": o.RUNNING}
_READING: Groups = {"source": o.SOURCE, "CSV input": o.CSV, **_WRITING}
_ROWS = (o.WEIGHT, o.BY, o.INVALID)

COMMANDS = {
    command.name: command
    for command in (
        Command(
            "binary",
            "ROC, lift, cumulative response and profit of scores against a two-class label",
            "--input scored.parquet --label responded --score p --by region --output reports",
            {
                "columns": (o.LABEL, o.SCORE, o.POSITIVE, *_ROWS),
                "evaluation": (*o.BINARY, *o.SLICE_LIMITS),
                "profit": o.PROFIT,
                **_READING,
            },
        ),
        Command(
            "regression",
            "errors of numeric predictions",
            "--input scored.parquet --label price --prediction estimate",
            {
                "columns": (o.LABEL, o.required(o.PREDICTION), *_ROWS),
                "evaluation": (o.EXACT, *o.SLICE_LIMITS),
                **_READING,
            },
        ),
        Command(
            "multiclass",
            "confusion matrix and per-class metrics, from predicted classes or probabilities",
            "--input scored.parquet --label topic --prediction guess",
            {
                "columns": (o.LABEL, o.PREDICTION, *_ROWS),
                "evaluation": (*o.MULTICLASS, *o.SLICE_LIMITS),
                **_READING,
            },
        ),
        Command(
            "stability",
            "how far new scores have moved from a stored report's; needs no labels",
            "--input today.parquet --score p --reference reports --require 'psi < 0.2'",
            {
                "columns": (o.SCORE, *_ROWS),
                "evaluation": (*o.REFERENCE, o.BANDS, *o.SLICE_LIMITS),
                **_READING,
            },
        ),
        Command(
            "merge",
            "one report from several stored runs, or one run with other costs",
            "reports/daily --runs '2026-12-*' --output reports/monthly --run-id 2026-12",
            {"runs": o.RUNS, "evaluation": (*o.GROUPS, o.SCRATCH), "profit": o.PROFIT, **_WRITING},
        ),
        Command(
            "show",
            "a stored run, or trends over a folder of runs, in the terminal or as a page",
            "reports --latest --html report.html",
            {"report": o.SHOWN, "output": o.RESULTS, "running": o.RUNNING},
        ),
        Command(
            "cross-validate",
            "k-fold or leave-one-out validation of saved, unfitted Spark ML pipelines",
            "--input train.parquet --pipeline models/logit --task binary --label churned",
            {
                "columns": (o.LABEL, o.POSITIVE, *_ROWS),
                "validation": (*o.FOLDS, *o.SLICE_LIMITS),
                "profit (binary)": o.PROFIT,
                **_READING,
            },
        ),
        Command(
            "linear",
            "a least-squares fit, with coefficients, AIC, BIC and leave-one-out errors",
            "--input houses.parquet --label price --features area rooms",
            {"columns": (o.LABEL, o.FEATURES, o.INVALID), "evaluation": (o.LOOCV,), **_READING},
        ),
        Command(
            "select",
            "backward, forward or stepwise choice of features for least squares",
            "--input houses.parquet --label price --features area rooms age --criterion bic",
            {
                "columns": (o.LABEL, o.FEATURES, o.INVALID),
                "search": (*o.SELECTION, o.LOOCV),
                **_READING,
            },
        ),
    )
}
