"""`evalspark select` for spark-submit. It takes the same flags; see --help.

Named select.py, it would hide the standard `select` module from every script in this folder.
"""

from evalspark.cli import run_script

if __name__ == "__main__":
    run_script("select")
