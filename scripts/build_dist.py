"""Build the wheel and the --py-files zip into the given folder."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main(output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # By way of a source archive, so that nothing stale in build/ gets in.
        command = [sys.executable, "-m", "build", "--quiet", "--outdir", scratch, str(ROOT)]
        subprocess.run(command, check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        # A wheel of pure Python is an importable zip. Spark goes by the file's extension.
        for name in (wheel.name, "evalspark.zip"):
            print(shutil.copy(wheel, output / name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
