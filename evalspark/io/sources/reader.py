"""Open a source as a DataFrame."""

import re
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from evalspark.core.errors import InputError, listing, unknown
from evalspark.io.sources import failures, formats, paths, secrets, spark_listing, spark_parquet
from evalspark.io.sources.addresses import shown_address
from evalspark.io.sources.csv import spark as csv_files
from evalspark.io.sources.json import spark as json_files
from evalspark.io.sources.source import INPUT_VIEW, Roles, Source, parameter_names
from evalspark.io.sources.spark_listing import SparkFiles


@contextmanager
def open_source(spark: SparkSession, source: Source, roles: Roles) -> Iterator["SparkInput"]:
    """Scan the frame inside the block: there, errors that the rows cause become InputErrors."""
    try:
        with ExitStack() as cleanup, failures.scanning():
            yield SparkInput(spark, source, roles, cleanup)
    except Exception as error:
        # The cause is left behind, because a driver's message may quote a password.
        if isinstance(error, InputError | ConnectionError):
            kind = InputError if isinstance(error, InputError) else ConnectionError
            raise kind(source.scrub(str(error))) from None
        stack = "".join(traceback.format_exception(error))
        if source.scrub(stack) == stack:
            raise
        raise RuntimeError(source.scrub(f"{type(error).__name__}: {error}")) from None


class SparkInput:
    """The rows as `frame`, a `description` for the manifest, and `warnings` about the reading."""

    def __init__(self, spark: SparkSession, source: Source, roles: Roles, cleanup: ExitStack):
        self._spark, self._source, self._roles, self._cleanup = spark, source, roles, cleanup
        self._options = {**source.options, **secrets.from_environment(source.options_env)}
        self.description = source.describe()
        self.warnings: list[str] = []
        self.frame = self._read()
        self.warnings = list(map(source.hide_paths, self.warnings))

    def _read(self) -> DataFrame:
        source = self._source
        if source.jdbc:
            frame = self._database(source.jdbc)
        elif source.sql:
            frame = self._query(source.sql)
        elif source.table:
            frame = self._table(source.table)
        elif source.input:
            return self._files(source.input, source.where)
        else:
            with failures.opening(f"The {source.format} source"):
                reader = self._spark.read.format(str(source.format)).options(**self._options)
                frame = _analyze(reader.load())
        return self._filter(frame, source.where)

    def _files(self, inputs: Sequence[str], where: str | None) -> DataFrame:
        spark, source, options, matches = self._spark, self._source, self._options, []
        for path in dict.fromkeys(inputs):
            with failures.opening(f"The input {path!r}"):
                matches.append(spark_listing.look_up(spark, path, source.format, options))
            self.warnings += matches[-1].warnings
        kind = formats.common_format(match.format for match in matches)
        spark_listing.require_all_read(matches, options)
        if not source.sql:
            self.description["format"] = kind
        if kind != "csv":
            files = SparkFiles.of(matches, options)
            with _opening_files(files.inputs):
                frame = self._typed_files(files, kind)
            return self._filter(frame, where)
        frames = [self._csv(SparkFiles.of([match], options), where) for match in matches]
        self._roles.require_shared([frame.columns for frame in frames])
        shared = [name for name in frames[0].columns if all(name in f.columns for f in frames)]
        aligned = [frame.drop(*set(frame.columns) - set(shared)) for frame in frames]
        return reduce(lambda first, second: first.unionByName(second), aligned)

    def _typed_files(self, files: SparkFiles, kind: str) -> DataFrame:
        if kind == "json":
            frame, warnings = json_files.read(
                self._spark, files, self._options, self._source, self._roles
            )
            self.warnings += warnings
            return frame
        if kind == "parquet":
            used = [*self._roles.names, *re.findall(r"\w+", self._source.where or "")]
            queried = re.findall(r"\w+", self._source.sql or "")
            keeps_all = self._roles.keeps_all and not self._source.sql
            return _analyze(
                spark_parquet.read(self._spark, files, self._options, used, queried, keeps_all)
            )
        reader = self._spark.read.format(kind).options(**self._options).options(**files.options)
        patterns = files.patterns[0] if len(files.patterns) == 1 else files.patterns
        return _analyze(files.with_partitions(reader.load(patterns)))

    def _csv(self, files: SparkFiles, where: str | None) -> DataFrame:
        (path,) = files.inputs
        apply_where = partial(self._filter, where=where)
        with _opening_files([path]):
            frame, plan = csv_files.read(
                self._spark, files, self._options, self._source, self._roles, apply_where
            )
        self.description.setdefault("csv", {})[shown_address(path)] = plan.describe()
        self.warnings += plan.warnings(path)
        return frame

    def _table(self, name: str) -> DataFrame:
        with failures.opening(f"The table {name!r}"):
            try:
                return _analyze(self._spark.read.options(**self._options).table(name))
            except AnalysisException as error:
                if "TABLE_OR_VIEW_NOT_FOUND" not in str(error):
                    raise
                raise self._no_table(name) from error

    def _no_table(self, name: str) -> InputError:
        database, dot, _ = name.rpartition(".")
        catalog = self._spark.catalog
        if database and not catalog.databaseExists(database):
            error = unknown("database", database, [item.name for item in catalog.listDatabases()])
        else:
            quoted = ".".join(f"`{part}`" for part in database.replace("`", "").split("."))
            rows = self._spark.sql(f"SHOW TABLES IN {quoted}" if dot else "SHOW TABLES")
            tables = [database + dot + row.tableName for row in rows.limit(5000).collect()]
            error = unknown("table", name, tables)
        if has_no_metastore(self._spark):
            return InputError(f"{error} {NO_METASTORE}")
        return error

    def _database(self, url: str) -> DataFrame:
        source = self._source
        what = {"dbtable": source.table} if source.table else {"query": _statement(source.sql)}
        reader = self._spark.read.format("jdbc").options(url=url, **what).options(**self._options)
        with failures.opening("The JDBC source"):
            return _analyze(reader.load())

    def _query(self, sql: str) -> DataFrame:
        views = {name: [path] for name, path in self._source.views.items()}
        if self._source.input:
            views[INPUT_VIEW] = list(self._source.input)
        for name, inputs in views.items():
            self._register(name, self._files(inputs, None))
        with failures.opening("The query"):
            # As a subquery, a command such as DROP TABLE is a syntax error and does not run.
            return self._sql_with_parameters(f"SELECT * FROM ({_statement(sql)}\n)")

    def _filter(self, frame: DataFrame, where: str | None) -> DataFrame:
        if not where:
            return frame
        with failures.opening(f"The condition {where!r}"):
            if not parameter_names(where):
                return _analyze(frame.where(where))
            name = f"evalspark_{uuid.uuid4().hex}"
            self._register(name, frame)
            return self._sql_with_parameters(f"SELECT * FROM {name} WHERE ({where}\n)")

    def _sql_with_parameters(self, sql: str) -> DataFrame:
        values = {name: self._source.parameters[name] for name in parameter_names(sql)}
        return _analyze(self._spark.sql(sql, args=values or None))

    def _register(self, name: str, frame: DataFrame) -> None:
        with failures.opening(f"The view {name!r}"):
            frame.createTempView(name)  # not "or replace": the session may be the caller's
        self._cleanup.callback(self._spark.catalog.dropTempView, name)


NO_METASTORE = (
    "This session's catalog lives in memory only; for a Hive metastore, "
    "pass --conf spark.sql.catalogImplementation=hive to spark-submit."
)


def has_no_metastore(spark: SparkSession) -> bool:
    try:
        plugged_in = spark.conf.get("spark.sql.defaultCatalog") != "spark_catalog"
        return spark.conf.get("spark.sql.catalogImplementation") == "in-memory" and not plugged_in
    except Exception:  # managed platforms hide these settings, and have a catalog
        return False


@contextmanager
def _opening_files(inputs: list[str]) -> Iterator[None]:
    with failures.opening(f"The input {listing(inputs)}"):
        try:
            yield
        except AnalysisException as error:
            if spark_listing.is_not_found(error) and len(inputs) == 1:
                raise paths.not_found(inputs[0]) from error
            raise


def _statement(sql: str | None) -> str:
    return re.sub(r"[;\s]+$", "", sql or "")


def _analyze(frame: DataFrame) -> DataFrame:
    """Raise any mistake in the plan now. Spark Connect would wait until it needs the schema."""
    _ = frame.select("*").schema  # a filter alone would reuse its input's schema, unchecked
    return frame
