"""The examples, and the loader inside a real process group."""

import re
import shutil

import pytest

from conftest import ROOT, write_corpus, write_job
from launch import python, torchrun


@pytest.fixture(scope="module")
def examples(tmp_path_factory, speechfeed_bin):
    folder = tmp_path_factory.mktemp("clone") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("corpus"))
    python(folder / "make_corpus.py")
    return folder


def test_the_demo_streams_the_whole_corpus(examples):
    assert sum(path.stat().st_size for path in (examples / "corpus").iterdir()) < 2_000_000
    assert "\n44 utterances in" in python(examples / "stream.py")


def test_the_examples_loss_falls(examples):
    printed = torchrun(examples / "train.py", "--epochs", 4)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 4
    assert losses[-1] < losses[0] / 2


def test_ranks_with_other_data_are_told_and_a_lone_loader_does_not_wait(tmp_path, speechfeed_bin):
    for rank in range(2):
        write_corpus(tmp_path / str(rank), [0.2] * (8 + rank))
        write_job(tmp_path / str(rank), data="data.list", batch={"size": 2})
    script = tmp_path / "train.py"
    script.write_text("""
import os, sys, torch.distributed as dist, speechfeed
dist.init_process_group("gloo")
os.chdir(f"{sys.argv[1]}/{dist.get_rank()}")
for name in list(os.environ):  # Leave the loader only the process group to go by.
    if name.startswith(("RANK", "WORLD_SIZE", "MASTER_", "TORCHELASTIC_")):
        del os.environ[name]
if dist.get_rank() == 0:
    speechfeed.Loader("job.yaml").close()
dist.barrier()
if dist.get_rank() == 1:
    try:
        speechfeed.Loader("job.yaml")
    except speechfeed.RankError as error:
        print(error)
dist.barrier()
dist.destroy_process_group()
""")
    assert re.search(r"rank 1 has plan \S+ but rank 0 has", torchrun(script, tmp_path))
