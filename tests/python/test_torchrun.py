"""The examples, alone and under torchrun."""

import re
import shutil

import pytest

from conftest import ROOT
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
