"""`evalspark multilabel` for spark-submit. It takes the same flags; see --help."""

from evalspark.cli import run_script

if __name__ == "__main__":
    run_script("multilabel")
