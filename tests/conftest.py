"""One Spark session for the whole suite, of the kind that these variables choose.

EVALSPARK_TEST_ANSI      true or false; unset leaves the default of this Spark version
EVALSPARK_TEST_CONNECT   1 for a session through a local Spark Connect server
EVALSPARK_TEST_NO_CACHE  1 makes caching raise, as on serverless platforms
"""

import os
import sys
import warnings

import pytest

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)

ANSI = os.environ.get("EVALSPARK_TEST_ANSI")
CONNECT = os.environ.get("EVALSPARK_TEST_CONNECT") == "1"
NO_CACHE = os.environ.get("EVALSPARK_TEST_NO_CACHE") == "1"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    runtime = {"spark.sql.shuffle.partitions": "2"}
    if ANSI:
        runtime["spark.sql.ansi.enabled"] = ANSI
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # Quick to start. Without the larger code cache a long run ends up interpreted.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        **runtime,
    }
    with pytest.MonkeyPatch.context() as patch:
        if CONNECT:
            session = _connect_session(settings)
        else:
            session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        for key, value in runtime.items():
            session.conf.set(key, value)
        if NO_CACHE:
            for method in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
                patch.setattr(type(session.range(1)), method, _refusal(method), raising=False)
        yield session
    session.stop()


def _connect_session(settings):
    from pyspark.sql import SparkSession

    settings = {**settings, "spark.connect.grpc.binding.address": "127.0.0.1"}
    with warnings.catch_warnings():
        # PySpark starts the server with these settings, then tries to set them all once more.
        warnings.filterwarnings("ignore", "Failed to set")
        return SparkSession.builder.remote("local[2]").config(map=settings).getOrCreate()


def _refusal(method):
    def refuse(*args, **kwargs):
        from pyspark.errors import AnalysisException

        raise AnalysisException(f"[NOT_SUPPORTED_WITH_SERVERLESS] {method} is not supported.")

    return refuse


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "classic: needs the JVM or caching, so is skipped on Connect and without cache"
    )
    config.addinivalue_line("markers", "hive: a process test that CI also runs on PySpark 3.5")


def pytest_report_header():
    import pyspark

    return (
        f"PySpark {pyspark.__version__}, ANSI {ANSI or 'default'}, "
        f"{'Connect' if CONNECT else 'classic'}, caching {'refused' if NO_CACHE else 'allowed'}"
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
        if (CONNECT or NO_CACHE) and item.get_closest_marker("classic"):
            item.add_marker(pytest.mark.skip(reason="needs a classic session that may cache"))
