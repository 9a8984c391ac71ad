"""Every setting, declared once. Its flag, its TOML key and its help all come from here."""

from dataclasses import dataclass, replace

from evalspark.cli import kinds as k


@dataclass(frozen=True)
class Option:
    """key: the name in TOML. value: its placeholder in the help.

    singular: the flag's name, where one flag gives one entry of a table.
    positional: whether the command line gives it without a flag.
    """

    key: str
    kind: k.Kind
    value: str
    help: str
    required: bool = False
    singular: str | None = None
    positional: bool = False

    @property
    def flag(self) -> str:
        return (
            self.value if self.positional else "--" + (self.singular or self.key).replace("_", "-")
        )


def required(option: Option) -> Option:
    return replace(option, required=True)


SOURCE = (
    Option("input", k.TEXTS, "PATH", "files, folders or patterns"),
    Option("format", k.TEXT, "NAME", "parquet, orc, json, csv or another (default: by file name)"),
    Option("table", k.TEXT, "NAME", "a table in the catalog, or in the --jdbc database"),
    Option("sql", k.TEXT, "QUERY", "a query; it sees the --input files as the view `input`"),
    Option("views", k.PAIRS, "NAME=PATH", "files for --sql to read by name", singular="view"),
    Option("jdbc", k.TEXT, "URL", "a database to read --table or --sql from"),
    Option("where", k.TEXT, "CONDITION", "keep the rows that meet this SQL condition"),
    Option("options", k.PAIRS, "NAME=VALUE", "an option of Spark's reader", singular="option"),
    Option(
        "options_env",
        k.PAIRS,
        "NAME=VARIABLE",
        "a reader option whose value is in an environment variable",
        singular="option_env",
    ),
    Option("password_env", k.TEXT, "VARIABLE", "the environment variable with the password"),
)
CSV = (
    Option("decimal", k.choice(".", ","), "MARK", "the decimal mark (default: from the file)"),
    Option("missing", k.TEXTS, "TEXT", "texts that mean no value (default: NA, null and the like)"),
    Option("text_columns", k.NAMES, "COLUMN", "columns to read as text, as they are spelled"),
    Option("number_columns", k.NAMES, "COLUMN", "columns to read as numbers"),
)

LABEL = Option("label", k.TEXT, "COLUMN", "the true outcome", required=True)
SCORE = Option("score", k.NAMES, "COLUMN", "the scores, a column per model", required=True)
PREDICTION = Option("prediction", k.NAMES, "COLUMN", "the predictions, a column per model")
FEATURES = Option("features", k.NAMES, "COLUMN", "numbers, booleans or yes/no text", required=True)
POSITIVE = Option("positive", k.TEXT, "VALUE", "the positive label, unless it is 1, true or yes")
WEIGHT = Option("weight", k.TEXT, "COLUMN", "sampling weights")
BY = Option("by", k.SLICINGS, "COLUMN", "slice by these columns; repeat for another slicing")
INVALID = Option(
    "invalid",
    k.choice("error", "drop"),
    "error|drop",
    "for a row with a missing value: stop (default), or leave it out and count it",
)
BANDS = Option("bands", k.NUMBERS, "EDGE", "fixed score edges")
EXACT = Option("exact", k.SWITCH, "", "exact at any size (default: up to 1,000,000 rows)")
TOLERANCE = Option("tolerance", k.NUMBER, "BOUND", "the largest error bound of an AUC")
SCRATCH = Option("scratch", k.TEXT, "PATH", "a folder for large tables, if caching is forbidden")
SLICE_LIMITS = (
    Option("max_slices", k.WHOLE, "N", "refuse more slices than this"),
    SCRATCH,
)
GROUPS = (
    Option("groups", k.WHOLE, "N", "equal groups in the lift table (default: 10)"),
    Option("depths", k.NUMBERS, "SHARE", "the ends of the groups instead, such as 0.01 0.1 1"),
)
BINARY = (
    Option(
        "threshold",
        k.per_model(k.NUMBER),
        "[MODEL=]SCORE",
        "positive means score >= threshold (default: 0.5 for probabilities)",
    ),
    Option(
        "direction",
        k.per_model(k.choice("higher", "lower")),
        "[MODEL=]higher|lower",
        "which scores mean positive (default: higher)",
    ),
    Option("baseline", k.TEXT, "MODEL", "compare the other models with this one"),
    *GROUPS,
    BANDS,
    Option("max_fpr", k.NUMBER, "RATE", "where the partial AUC ends"),
    Option("points", k.WHOLE, "N", "rows to keep of each curve"),
    EXACT,
    TOLERANCE,
)
CAMPAIGN = (
    Option("per_response", k.AMOUNT, "AMOUNT", "what a response brings: a number or a column"),
    Option("per_contact", k.AMOUNT, "AMOUNT", "what a contact costs"),
    Option("budget", k.NUMBER, "AMOUNT", "the most to spend on the campaign"),
)
OUTCOMES = (
    Option("tp", k.AMOUNT, "GAIN", "instead of a campaign: the signed gain of a true positive"),
    Option("fp", k.AMOUNT, "GAIN", "the signed gain of a false positive"),
    Option("fn", k.AMOUNT, "GAIN", "the signed gain of a false negative"),
    Option("tn", k.AMOUNT, "GAIN", "the signed gain of a true negative"),
)
PROFIT_LIMITS = (
    Option("fixed", k.NUMBER, "AMOUNT", "a cost that is paid once"),
    Option("capacity", k.NUMBER, "N", "the most rows to act on"),
)
PROFIT = (*CAMPAIGN, *OUTCOMES, *PROFIT_LIMITS)

MULTICLASS = (
    Option(
        "probabilities",
        k.per_model(k.NAMES),
        "[MODEL=]COLUMN",
        "a vector or array column, or a column per class; for several models, MODEL=A,B,C",
    ),
    Option("classes", k.NAMES, "CLASS", "the classes, in the order of the probabilities"),
    Option("top_k", k.WHOLES, "K", "report the accuracy among the K most probable classes"),
    Option("max_classes", k.WHOLE, "N", "refuse more classes than this"),
    EXACT,
    TOLERANCE,
)
REFERENCE = (
    Option("reference", k.TEXT, "PATH", "the folder of a stored binary report"),
    Option("reference_table", k.TEXT, "PREFIX", "or its catalog tables"),
    Option("reference_run", k.TEXT, "ID", "the reference's run (default: the newest)"),
    Option("model", k.TEXT, "MODEL", "the reference's model, if it has several"),
)
FOLDS = (
    Option("pipeline", k.TEXTS, "[NAME=]PATH", "saved, unfitted pipelines", required=True),
    Option(
        "task",
        k.choice("binary", "regression", "multiclass"),
        "binary|regression|multiclass",
        "what the pipelines predict",
        required=True,
    ),
    Option("folds", k.FOLDS, "N|loo|COLUMN", "how many (default: 5), leave-one-out, or given"),
    Option("key", k.NAMES, "COLUMN", "rows with the same key share a fold"),
    Option("stratify", k.SWITCH, "", "give each fold the same share of each label"),
    Option("seed", k.WHOLE, "N", "the seed of the split"),
    Option("metric", k.TEXT, "NAME", "the metric that ranks several pipelines"),
    Option("parallelism", k.WHOLE, "N", "folds to fit at once (default: 1)"),
)
LOOCV = Option("loocv", k.SWITCH, "", "scan again for the leave-one-out errors (default: yes)")
SELECTION = (
    Option(
        "method",
        k.choice("backward", "forward", "stepwise"),
        "backward|forward|stepwise",
        "how to search (default: backward)",
    ),
    Option(
        "criterion",
        k.choice("aic", "bic", "cp", "adjusted_r2", "p_value"),
        "aic|bic|cp|adjusted_r2|p_value",
        "what decides each move (default: aic)",
    ),
    Option("p_enter", k.NUMBER, "P", "add a feature below this p-value (default: 0.05)"),
    Option("p_exit", k.NUMBER, "P", "remove a feature above this p-value (default: 0.1)"),
)

REPORTS = Option("reports", k.TEXT, "REPORTS", "the folder of stored runs", positional=True)
RUNS = (
    required(REPORTS),
    Option("runs", k.NAMES, "ID", "run ids or patterns, such as '2026-12-*' (default: all)"),
    Option("first", k.TEXT, "ID", "leave out the run ids that sort before this"),
    Option("last", k.TEXT, "ID", "leave out the run ids that sort after this"),
)
SHOWN = (
    REPORTS,
    Option("table", k.TEXT, "PREFIX", "catalog tables, instead of a folder"),
    Option("run_id", k.TEXT, "ID", "the run to show"),
    Option("latest", k.SWITCH, "", "show the newest run, rather than trends over all"),
)

STORE = (
    Option("output", k.TEXT, "PATH", "the folder to store the report in, as Parquet"),
    Option("output_table", k.TEXT, "DB.PREFIX", "store it as catalog tables with this prefix"),
    Option("run_id", k.TEXT, "ID", "the name of this run (default: default)"),
    Option(
        "mode",
        k.choice("error", "overwrite"),
        "error|overwrite",
        "if the run id exists: stop (default), or replace that run",
    ),
)
RESULTS = (
    Option("require", k.TEXTS, "CHECK", "exit with 3 unless this holds, as in 'rows >= 1000'"),
    Option("html", k.TEXT, "FILE", "write the report as one page, on the driver's disk"),
    Option("json", k.TEXT, "FILE", "write the outcome and the metrics as JSON; - for stdout"),
)
RUNNING = (
    Option(
        "parameters",
        k.PARAMETERS,
        "NAME=VALUE",
        "a value for :NAME in SQL, and for {NAME} in paths and run ids",
        singular="param",
    ),
    Option("spark_conf", k.PAIRS, "NAME=VALUE", "a Spark setting, if the job starts Spark itself"),
    Option("verbose", k.SWITCH, "", "show Spark's log instead of progress"),
)
