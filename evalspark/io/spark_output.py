"""Write a DataFrame to a job's `Output`."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from evalspark.core.errors import InputError
from evalspark.io.output import Output
from evalspark.io.sources import failures
from evalspark.io.sources.reader import open_source
from evalspark.io.sources.source import Roles, Source
from evalspark.io.spark import session
from evalspark.io.store.layout import Folder, path_parts
from evalspark.io.store.spark_files import HadoopFiles, SparkFiles

_CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_NESTED = (T.ArrayType, T.MapType, T.StructType, T.UserDefinedType)


def require_writable(
    frame: DataFrame, source: Source, output: Output, added: Collection[str]
) -> None:
    """Refuse an output that the frame is read from, or that may not be replaced."""
    spark = frame.sparkSession
    output.require_writable_types([f.name for f in frame.schema if isinstance(f.dataType, _NESTED)])
    read = [unquote(file) for file in frame.inputFiles()]
    if output.table:
        _require_free_table(spark, source, output, read, added)
        return
    is_on_disk = _is_on_disk(spark, output)
    # The folder of each file, so that the output does not become part of a table's rows.
    of_tables = [] if source.paths else [file.rpartition("/")[0] for file in read]
    output.refuse_overlap("the input's files", dict.fromkeys([*read, *of_tables]))
    if files := output.local_files() if is_on_disk else _files_below(spark, output, read):
        output.require_replaceable(files, lambda: _earlier_columns(spark, output), added)


def _require_free_table(
    spark: SparkSession, source: Source, output: Output, read: list[str], added: Collection[str]
) -> None:
    try:
        earlier = spark.table(str(output.table))
        columns = earlier.columns
    except AnalysisException as error:
        if "NOT_FOUND" in str(error):
            return
        raise InputError(f"{output} cannot be written: {str(error).splitlines()[0]}") from None
    name = str(output.table).replace("`", "").rpartition(".")[2].lower()
    mentioned = re.findall(r"\w+", f"{source.table or ''} {source.sql or ''} {source.where or ''}")
    is_named = not source.jdbc and name in map(str.lower, mentioned)
    if is_named or set(read) & {unquote(file) for file in earlier.inputFiles()}:
        raise InputError(f"The job reads from {output}, and would replace it. Choose another name.")
    output.require_replaceable([], lambda: columns, added)


def _is_on_disk(spark: SparkSession, output: Output) -> bool:
    """Whether Spark writes to this machine's disk, so that a draft can be swapped in."""
    if Folder.at(output.path).local_root is None or not session.is_one_machine(spark):
        return False
    hadoop = HadoopFiles.of(spark, str(output.path))
    return bool(hadoop and hadoop.local_root)


def _files_below(spark: SparkSession, output: Output, read: list[str]) -> list[str]:
    """Spark spells these as it spells the files that are `read`, whichever way the user did."""
    files = SparkFiles(spark, None).paths(str(output.path))
    if set(files) & set(read):
        raise InputError(
            f"The job reads from {output}, and would replace it. Choose another place."
        )
    folder = path_parts(str(output.path))[-1]
    parts = [file.split("/") for file in files]
    if len(parts) == 1 and parts[0][-1] == folder:  # it is a file
        return [""]
    return [names[-1] if names[-2] == folder else "/".join(names[-2:]) for names in parts]


def _earlier_columns(spark: SparkSession, output: Output) -> list[str]:
    try:
        with open_source(spark, output.as_source, Roles()) as opened:
            return opened.frame.columns
    except InputError:
        return []


def write(frame: DataFrame, output: Output) -> None:
    writer = frame.write.mode("overwrite" if output.overwrite else "error")
    if output.format:
        writer = writer.format(output.format)
    if output.format == "csv":
        writer = writer.options(sep=output.separator, **_CSV_OPTIONS)
    try:
        with failures.scanning():
            if output.table:
                writer.saveAsTable(output.table)
            elif _is_on_disk(frame.sparkSession, output):
                with output.draft() as draft:
                    writer.save(f"file:{draft}")
            else:
                writer.save(output.path)
    except AnalysisException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The output {output} cannot be written: {cause}") from error
