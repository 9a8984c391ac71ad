"""Which engine a job runs on, and its session if that is Spark."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from evalspark.cli import console, environment
from evalspark.cli.console import Progress
from evalspark.core.errors import InputError
from evalspark.io.sources import paths
from evalspark.io.sources.addresses import hide_addresses
from evalspark.io.sources.local import why_not_local
from evalspark.io.sources.source import Source
from evalspark.io.store.layout import Folder
from evalspark.settings.command import StoredRun
from evalspark.settings.option import Settings

_SPARK_OPTIONS = {"spark_conf": "--spark-conf", "options": "--option", "scratch": "--scratch"}


def source_of(settings: Settings) -> Source:
    names = [field.name for field in fields(Source) if field.name in settings]
    return Source(**{name: settings[name] for name in names})


@contextmanager
def spark_if_needed(
    settings: Settings,
    sources: Sequence[Source],
    stores: Sequence[StoredRun],
    need: str | None,
    progress: Progress,
) -> Iterator[Any]:
    """The Spark session, or None on the local engine. The arguments are those of `_why_spark`."""
    files = [path for source in sources for path in source.paths]
    stated = settings.get("spark_conf", {})
    reason = _why_spark(settings, sources, stores, need)
    if reason is None or (environment.launches_spark() and environment.reads_local_disk(stated)):
        for path in files:  # a slip in a path need not wait for Spark
            if paths.is_plain_local(path) and not os.path.exists(path):
                raise paths.not_found(path)
    if reason is None:
        if stated:
            console.write("evalspark: the engine is local, so spark_conf is not used", sys.stderr)
        yield None
        return
    from evalspark.cli.session import spark_session

    reason = hide_addresses(reason, [*files, *(store.path or "" for store in stores)])
    catalog = any(store.table for store in stores) or any(each.uses_catalog for each in sources)
    with spark_session(settings, catalog, reason, progress) as spark:
        yield spark


def _why_spark(
    settings: Settings,
    sources: Sequence[Source],
    stores: Sequence[StoredRun],
    need: str | None = None,
) -> str | None:
    """Why the job runs on Spark, as a clause to follow "because", or None for the local engine.

    stores: where it reads and writes reports. need: why the command itself needs Spark.
    """
    engine = settings.get("engine", "auto")
    if engine == "spark":
        return "--engine is spark"
    if engine == "auto" and (in_use := environment.why_in_use()):
        return in_use  # first, since a path may then mean another file system
    need = need or _need(settings, sources, stores)
    if engine == "local" and need:
        raise InputError(
            f"--engine local cannot run this job, because {need}. Use --engine auto or spark."
        )
    if engine == "local" or need:
        return need
    flags = [flag for key, flag in _SPARK_OPTIONS.items() if settings.get(key)]
    return f"{flags[0]} is given" if flags else None


def _need(settings: Settings, sources: Sequence[Source], stores: Sequence[StoredRun]) -> str | None:
    if settings.get("route", "auto") != "auto":
        return f"--route {settings['route']} is a way for Spark to read"
    for store in stores:
        if store.table:
            return f"the tables {store.table}_* are in Spark's catalog"
        if store.path and Folder.at(store.path).local_root is None:
            return f"{store.path} is not on the local disk"
    is_asked = settings.get("engine") == "local"
    return next(filter(None, (why_not_local(source, is_asked) for source in sources)), None)
