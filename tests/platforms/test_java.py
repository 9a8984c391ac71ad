"""scripts/with-java, on a PATH of stand-in programs."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "with-java"


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def java(path, version):
    program(path, f"echo 'openjdk version \"{version}\" 2025-04-15' >&2")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    for name in ("bin", "scripts"):
        (folder / name).mkdir(parents=True)
    shutil.copy(SCRIPT, folder / "scripts")
    for tool in ("cp", "dirname", "rm", "sed", "sh"):
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    return folder


def java_home(project, **variables):
    return subprocess.run(
        [project / "scripts" / "with-java", "sh", "-c", 'echo "${JAVA_HOME:-unset}"'],
        env={"PATH": str(project / "bin"), **variables},
        cwd=project,
        capture_output=True,
        text=True,
    )


def test_java_home_is_kept_if_it_works_and_dropped_if_not(project):
    java(project / "bin" / "java", "17.0.15")
    java(project / "home" / "bin" / "java", "21")
    assert java_home(project, JAVA_HOME="home").stdout == "home\n"
    assert java_home(project, JAVA_HOME="gone").stdout == "unset\n"


@pytest.mark.parametrize("tool", ["micromamba", "conda"])
def test_a_missing_java_is_installed_in_the_project_once(project, tool):
    java(project / "download" / "lib" / "jvm" / "bin" / "java", "17.0.15")
    program(project / "bin" / tool, 'echo "$*" >> calls; cp -R download "$5"')
    for _ in range(2):
        assert java_home(project).stdout == f"{project}/.jdk/lib/jvm\n"
    (call,) = (project / "calls").read_text().splitlines()
    assert call.endswith("--override-channels --channel conda-forge openjdk=17")


def test_with_an_old_java_and_no_conda_it_stops_with_one_command(project):
    java(project / "bin" / "java", "1.8.0_292")
    done = java_home(project)
    assert (done.returncode, done.stdout) == (1, "")
    assert "sudo apt-get install default-jre-headless" in done.stderr
