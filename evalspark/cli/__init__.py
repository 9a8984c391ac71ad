"""The command line: arguments, settings files, the Spark session and the exit status."""

from evalspark.cli.program import main, run_script

__all__ = ["main", "run_script"]
