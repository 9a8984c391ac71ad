"""The options of a job: what it reads, where it writes, and what it compares and checks."""

from collections.abc import Mapping, Sequence

from evalspark.settings import kinds as k
from evalspark.settings.option import Option

Groups = Mapping[str, Sequence[Option]]
"""Options under their headings in the help."""

SOURCE = (
    Option(
        "input",
        k.TEXTS,
        "PATH",
        "files, folders or patterns",
        template=True,
        excludes=("table", "jdbc"),
    ),
    Option("format", k.TEXT, "NAME", "parquet, orc, json, csv or another (default: by file name)"),
    Option(
        "table",
        k.TEXT,
        "NAME",
        "a table in the catalog, or in the --jdbc database",
        excludes=("sql", "views", "format"),
    ),
    Option("sql", k.TEXT, "QUERY", "a query; it sees the --input files as the view `input`"),
    Option(
        "views",
        k.PAIRS,
        "NAME=PATH",
        "files for --sql to read by name",
        singular="view",
        template=True,
    ),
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

STORE = (
    Option(
        "output", k.TEXT, "PATH", "the folder to store the report in, as Parquet", template=True
    ),
    Option("output_table", k.TEXT, "DB.PREFIX", "store it as catalog tables with this prefix"),
    Option("run_id", k.TEXT, "ID", "the name of this run (default: default)", template=True),
    Option(
        "mode",
        k.choice("error", "overwrite"),
        "error|overwrite",
        "if the run id exists: stop (default), or replace that run",
    ),
    Option("tags", k.PAIRS, "KEY=VALUE", "stored with the run", singular="tag", template=True),
)
PERIOD_FIELD = "{period}"
RUN_PER_PERIOD = Option(
    "run_per_period", k.SWITCH, "", "with --time, store each period as a run named after it"
)
ALLOW_FEWER_ROWS = Option(
    "allow_fewer_rows", k.SWITCH, "", "let --run-per-period replace a run that has more rows"
)
COVER = (
    Option("title", k.TEXT, "TEXT", "the heading of the page and the workbook"),
    Option("notes", k.TEXTS, "TEXT", "paragraphs to go under that heading"),
    Option("currency", k.TEXT, "SIGN", "the sign or code of their sums of money"),
)
RESULTS = (
    Option("require", k.TEXTS, "CHECK", "exit with 3 unless this holds, as in 'rows >= 1000'"),
    Option(
        "html", k.TEXT, "FILE", "write the report as one page, on the driver's disk", template=True
    ),
    *COVER,
    Option("excel", k.TEXT, "FILE", "write the report as a workbook", template=True),
    Option(
        "json",
        k.TEXT,
        "FILE",
        "write the outcome and the metrics as JSON; - for stdout",
        template=True,
    ),
)
ORDER = Option(
    "category_order",
    k.LISTS,
    "COLUMN=A,B,C",
    "the order in which to list a column's categories, such as rating=AAA,AA,A",
)
COMPARING = (
    Option(
        "compare_previous",
        k.SWITCH,
        "",
        "compare with the run whose id sorts last before this one's",
        excludes=("compare_run", "compare_slices"),
    ),
    Option(
        "compare_window",
        k.WHOLE,
        "N",
        "compare with the merge of the N runs whose ids sort last before this one's",
        excludes=("compare_previous", "compare_run", "compare_slices"),
    ),
    Option("compare_run", k.TEXT, "ID", "compare with this run", template=True),
    Option(
        "compare_with",
        k.TEXT,
        "PATH",
        "the folder of that run (default: the output); alone, its newest run",
        template=True,
    ),
    Option(
        "compare_slices",
        k.NAMES,
        "COLUMN",
        "instead, compare each slice of this slicing with all the other rows",
        excludes=("compare_run", "compare_with"),
    ),
    Option("compare_value", k.TEXTS, "VALUE", "or with the slice that has this value"),
    Option("compare_metrics", k.NAMES, "METRIC", "compare only these (default: all)"),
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
    Option(
        "engine",
        k.choice("auto", "spark", "local"),
        "auto|spark|local",
        "local needs no Java (default: auto, local for local files unless Spark is in use)",
    ),
)
ROUTE = Option(
    "route",
    k.choice("auto", "sql", "direct"),
    "auto|sql|direct",
    "how Spark reads the rows (default: auto, which is direct for plain Parquet)",
)

EVALUATING: Groups = {
    "source": SOURCE,
    "CSV input": CSV,
    "comparison": COMPARING,
    "output": (*STORE, RUN_PER_PERIOD, ALLOW_FEWER_ROWS, ORDER, *RESULTS),
    "running": (*RUNNING, ROUTE),
}
"""The groups of every command that reads rows. The job attends to them."""
