"""The words that choose a calibrator and a decision, and the flags of `evalspark apply`."""

from evalspark.settings import kinds as k
from evalspark.settings.option import Option

METHODS = ("isotonic", "platt", "beta")
OPTIMA = ("max_profit", "best_f1", "best_accuracy", "ks")
"""The metrics whose best threshold a decision can take."""

REPORT = (
    Option(
        "report_table",
        k.TEXT,
        "PREFIX",
        "catalog tables, instead of a folder",
        excludes=("reports",),
    ),
    Option("run_id", k.TEXT, "ID", "the run to apply (default: the newest)", template=True),
    Option("model", k.TEXT, "MODEL", "one of the run's models, if it has several"),
)
NEW_COLUMNS = (
    Option("score", k.TEXT, "COLUMN", "the scores (default: the column that was evaluated)"),
    Option(
        "method",
        k.choice(*METHODS, "none"),
        "|".join([*METHODS, "none"]),
        "how to calibrate (default: isotonic)",
    ),
    Option(
        "at",
        k.TEXT,
        "POINT",
        f"where to cut: a point such as fpr=0.01, {', '.join(OPTIMA)} or none (default: the "
        "cut-off that the run's page names)",
    ),
    Option("calibrated_name", k.TEXT, "NAME", "the probability's column (default: calibrated)"),
    Option("selected_name", k.TEXT, "NAME", "the decision's column (default: selected)"),
)
OUTPUT = (
    Option(
        "output", k.TEXT, "PATH", "where the rows go", template=True, excludes=("output_table",)
    ),
    Option("output_table", k.TEXT, "DB.NAME", "a catalog table instead"),
    Option(
        "output_format",
        k.TEXT,
        "NAME",
        "parquet, csv, or on Spark any other (default: by the output's name, or parquet)",
    ),
    Option(
        "mode",
        k.choice("error", "overwrite"),
        "error|overwrite",
        "if the output exists: stop (default), or replace it if it is an earlier output",
    ),
    Option(
        "json", k.TEXT, "FILE", "write the counts and the SQL as JSON; - for stdout", template=True
    ),
)
