"""The manual's program with a stage of its own, built outside the repository."""

import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

import pool
import speechfeed
from conftest import BINARY, ROOT, write_corpus


@pytest.fixture
def programs(tmp_path):
    """A folder with that program under its four names, and the tests' etcd and NATS."""
    source = re.findall(r"```go\n(.*?)```", (ROOT / "docs/go.md").read_text(), re.S)[-1]
    assert "featurize.Register" in source
    assert source.count("\n") < 60
    version = re.search(r"^go .*", (ROOT / "go.mod").read_text(), re.M)[0]
    module = tmp_path / "module"
    module.mkdir()
    (module / "main.go").write_text(source)
    (module / "go.mod").write_text(f"module example.com/echo\n{version}\n")
    # A workspace finds this module without a network, and its packages in the build cache.
    (module / "go.work").write_text(f'{version}\nuse .\nuse "{ROOT}"\n')
    build = ["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "speechfeed"]
    subprocess.run(build, cwd=module, check=True)
    for name in ("worker", "coordinator", "consumer"):
        (module / name).symlink_to("speechfeed")
    (module / "servers").symlink_to(BINARY.with_name("servers"))
    return module


def test_a_stage_of_ones_own_runs_through_real_daemons(programs, tmp_path, monkeypatch):
    write_corpus(tmp_path, np.linspace(0.5, 1, 8))
    dumped = {}
    for name, stages in (("plain", "[]"), ("echo", "[echo: {max_delay: 0.2, probability: 0.5}]")):
        job = tmp_path / f"{name}.yaml"
        job.write_text(f"data: data.list\nstages: {stages}\nbatch: {{size: 8}}\n")
        subprocess.run([programs / "speechfeed", "dump", job, "--out", tmp_path / name], check=True)
        (file,) = (tmp_path / name).rglob("*.safetensors")
        dumped[name] = load_file(file)["audio"]
    changed = (dumped["plain"] != dumped["echo"]).any(axis=1)
    assert 0 < changed.sum() < len(changed)

    refused = subprocess.run([BINARY, "plan", job], capture_output=True, text=True, check=False)
    assert 'unknown stage "echo"' in refused.stderr

    monkeypatch.setenv("SPEECHFEED_BIN", str(programs / "speechfeed"))
    monkeypatch.setattr(pool, "BINARY", programs / "speechfeed")
    with pool.running_pool(tmp_path) as daemons, speechfeed.Loader(job, socket=daemons.socket) as a:
        np.testing.assert_array_equal(next(iter(a))["audio"], dumped["echo"])
