"""Jobs that are dicts."""

from pathlib import Path

import numpy as np
import pytest

import speechfeed
from conftest import assert_same_batches, dump, trainer, write_corpus, write_job, write_texts

JOB = {
    "data": "data.list",
    "seed": 3,
    "stages": [{"speed": {"factors": [0.9, 1.1]}}, {"fbank": {"bins": 23, "dither": 1e-05}}],
    "batch": {"size": 2},
}


@pytest.fixture
def folder(tmp_path, speechfeed_bin, monkeypatch):
    write_corpus(tmp_path / "corpus", [0.3 + i / 50 for i in range(8)])
    monkeypatch.chdir(tmp_path / "corpus")
    return tmp_path / "corpus"


def test_a_dict_of_paths_and_numpy_values_is_the_equal_file(folder):
    fancy = {
        "batch": {"size": np.int64(2)},
        "stages": (
            {"speed": {"factors": np.array([0.9, 1.1], np.float32)}},
            {"fbank": {"dither": np.float64(1e-05), "bins": np.uint8(23)}},
        ),
        "seed": np.array(3),
        "data": Path("data.list"),
    }
    with speechfeed.Loader(fancy) as ours, speechfeed.Loader(write_job(folder, **JOB)) as theirs:
        assert ours.state_dict() == theirs.state_dict()
        assert_same_batches(list(ours), list(theirs))


def test_a_dict_and_the_working_directory_count_as_they_were_at_first(folder, monkeypatch):
    job = JOB | {"batch": {"size": 2}}
    with speechfeed.Loader(job) as loader:
        job["batch"]["size"] = 3
        monkeypatch.chdir(folder.parent)
        loader.set_epoch(2)
        with speechfeed.Loader(JOB | {"root": Path("corpus")}) as rooted:
            rooted.set_epoch(2)
            assert_same_batches(list(loader), list(rooted))


@pytest.mark.parametrize("root", [{}, {"root": "../corpus"}])
def test_a_saved_job_gives_the_dicts_batches_from_any_folder(folder, tmp_path, root):
    speechfeed.save_job(JOB | root, tmp_path / "saved.yaml")
    assert "batch: {size: 2}\n" in (tmp_path / "saved.yaml").read_text()
    with speechfeed.Loader(JOB | root) as loader:
        assert_same_batches(list(loader), dump(tmp_path / "saved.yaml", tmp_path / "dump"))


def test_strings_stay_as_they_are(folder):
    symbols = ["no", "1e3", "~", "😀", "a\x85b", "\u2028", "\x7f", '"\\', "#: {x}", "null"]
    write_texts(folder, ["/".join(symbols)] * 8)
    with speechfeed.Loader(JOB | {"text": {"table": symbols, "separator": "/"}}) as loader:
        assert next(iter(loader))["tokens"][0].tolist() == list(range(len(symbols)))


def circular():
    stages = []
    stages.append(stages)
    return {"stages": stages}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"batch": {"sise": 2}}, r"batch.*sise.*size"),
        ({"batch": {"size": "many"}}, r"batch\.size"),
        ({"batch": {"max_seconds": float("nan")}}, r"max_seconds"),
        ({"stages": [{"fbank": {"bins": {80}}}]}, r"stages\[0\]\.fbank\.bins: .* a set"),
        ({"data": "caf\udce9"}, r"data: .*not UTF-8"),
        (circular(), r"stages\[0\]: .*holds itself"),
    ],
)
def test_an_error_names_the_key_and_no_file(folder, keys, message):
    with pytest.raises(speechfeed.JobError, match=f"^the job dict: .*{message}"):
        speechfeed.Loader(JOB | keys)


def test_a_job_of_another_type_is_refused():
    with pytest.raises(TypeError, match="path or a dict, not list"):
        speechfeed.Loader([JOB])


def test_only_equal_dicts_clash(folder, monkeypatch):
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_PORT": "1"}.items():
        monkeypatch.setenv(name, value)
    code = f"""
for seed in (4, 3):
    try:
        print(len(speechfeed.Loader({JOB} | dict(seed=seed))))
    except speechfeed.RankError:
        print("clash")
"""
    with speechfeed.Loader(JOB), trainer(code) as rival:
        assert rival.communicate(timeout=120)[0] == "2\nclash\n"
