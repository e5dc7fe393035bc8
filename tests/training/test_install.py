"""Installs into new virtual environments outside the checkout. Needs a package index."""

import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import speechfeed
from conftest import BINARY, ROOT, wait_until, write_corpus

VERSION = f"speechfeed version {speechfeed.__version__}\n"


def attempt(*command, cwd="/", **env):
    """Runs a command as a user would, whose shell knows nothing of the checkout."""
    ours = ("SPEECHFEED_", "PYTHONPATH", "VIRTUAL_ENV", "MAKE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | env
    words = [*map(str, command)]
    return subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=1800)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def scripts(tmp_path):
    """The bin folder of a new virtual environment, which is never activated."""
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv" / "bin"


def assert_the_readme_runs(scripts, folder):
    readme = (ROOT / "README.md").read_text()
    job, example = (
        re.search(rf"```{kind}\n(.*?)```", readme, re.S)[1] for kind in ("yaml", "python")
    )
    write_corpus(folder, [1, 2, 3])
    (folder / "data.list").rename(folder / "train.list")
    (folder / "job.yaml").write_text(job)
    (folder / "example.py").write_text(f"{example}\nprint(sorted(batch['keys']))\n")
    stranger = folder / "elsewhere" / "speechfeed"
    stranger.parent.mkdir()
    stranger.write_text("#!/bin/sh\nexit 1\n")
    stranger.chmod(0o700)
    user = {"cwd": folder, "PATH": str(stranger.parent), "XDG_CACHE_HOME": str(folder / "cache")}

    said = run(scripts / "python", "example.py", **user)
    assert said.endswith("['utt0000', 'utt0001', 'utt0002']\n")
    assert run(scripts / "speechfeed", "--version", **user) == VERSION
    assert run(scripts / "python", "-m", "speechfeed", "--version", **user) == VERSION
    assert attempt(scripts / "speechfeed", "plan", "missing.yaml", **user).returncode == 1

    def still_running():
        listed = run("ps", "-A", "-ww", "-o", "args").splitlines()
        return [line for line in listed if str(scripts.parents[1]) in line and " serve " in line]

    wait_until(lambda: not still_running(), "the server has ended")


def test_from_the_wheel(scripts, tmp_path):
    run("make", "wheel", f"VENV={tmp_path}/maker", f"DIST={tmp_path}/dist", cwd=ROOT)
    (wheel,) = (tmp_path / "dist").iterdir()
    assert wheel.name.startswith(f"speechfeed-{speechfeed.__version__}-py3-none-")
    assert wheel.stem.endswith(platform.machine())
    assert "speechfeed/py.typed" in zipfile.ZipFile(wheel).namelist()
    assert b"== go.etcd.io/etcd/server" in zipfile.ZipFile(wheel).read("speechfeed/NOTICES.txt")
    run(scripts / "pip", "install", wheel, PATH="")
    assert_the_readme_runs(scripts, tmp_path / "project")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git clone")
def test_from_a_git_url(scripts, tmp_path):
    run(scripts / "pip", "install", f"git+{ROOT.as_uri()}")
    assert_the_readme_runs(scripts, tmp_path / "project")


def test_without_go_the_message_says_what_to_do(scripts):
    done = attempt(scripts / "pip", "install", ROOT, PATH=str(scripts))
    assert done.returncode != 0
    assert "no `go` on PATH" in done.stderr


def test_what_the_trainer_image_copies_installs_without_go(scripts, tmp_path):
    stage = re.search(r"AS trainer\n(.*?)\nFROM", (ROOT / "Dockerfile").read_text(), re.S)[1]
    (tmp_path / "src" / "bin").mkdir(parents=True)
    for sources, target in re.findall(r"^COPY (.+) /(src\S*)$", stage, re.M):
        paths = [BINARY] if sources.startswith("--from") else sources.split()
        run("cp", "-R", *paths, tmp_path / target, cwd=ROOT)
    (install,) = re.findall(r"^RUN (pip install .* /src) ", stage, re.M)
    command = install.replace("/src", str(tmp_path / "src"))
    run(shutil.which("sh"), "-ec", command, PATH=str(scripts))
    assert_the_readme_runs(scripts, tmp_path / "project")
