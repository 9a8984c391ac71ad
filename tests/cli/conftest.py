import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from evalspark.cli import main

ROOT = Path(__file__).parents[2]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder with the repository's examples, which the module's tests share."""
    folder = tmp_path_factory.mktemp("job")
    for name in ("conf", "examples/data"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


@pytest.fixture
def job(capsys):
    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
