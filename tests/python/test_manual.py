"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, in a folder that holds a small made-up corpus:

- A `yaml` block is a job, or keys to add to a minimal one, and must deliver an epoch of real rows.
  If its first line is a comment such as `# job.yaml`, later blocks find it under that name.
- The `python` blocks share their variables, and start with those of `readers_own_code`.
  One that starts with a comment such as `# my.py` is saved under that name too.
- Of an `sh` block, the lines that call `speechfeed` run.

A block that cannot run follows a line `<!-- not run: REASON -->`, and is counted in `NOT_RUN`.
"""

import argparse
import collections
import copy
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import types
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest
import sentencepiece
import soundfile
import tokenizers
import torch
import yaml

import launch
import speechfeed
from chat_model import AUDIO, chat_of, write_model, write_rows
from conftest import BINARY, ROOT, voice, write_corpus, write_wav
from lhotse_data import cut_of, write_icefall_data

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
NOT_RUN = {"data.md": 2, "deploy.md": 1, "nemo.md": 1, "python.md": 1, "storage.md": 2}
MINIMAL_JOB = {"data": "train.list", "batch": {"size": 4}}
TEXTS = ["hello world", "good morning", "thank you", "see you soon"] * 4
LETTERS = sorted(set("".join(TEXTS)) - {" "})
FENCED = re.compile(r"^(?:<!-- not run: (.+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.M)


class Block(NamedTuple):
    language: str
    line: int
    text: str
    why_not_run: str | None


def examples(page):
    """Returns the blocks of a page that hold a job, Python or a call of speechfeed."""
    text, found = page.read_text(), []
    for match in FENCED.finditer(text):
        why_not_run, language, code = match.groups()
        if language == "sh":
            code = "".join(re.findall(r"^speechfeed .*\n", code, re.M))
        if code and language in ("yaml", "python", "sh"):
            found.append(Block(language, text.count("\n", 0, match.start(3)), code, why_not_run))
    return found


def write(path, content):
    """Writes a list as lines, with JSON for those that are no text, and anything else as JSON."""
    lines = content if isinstance(content, list) else [content]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines))


def write_manifests(folder, rows):
    for name in ("train.list", "dev.list", "train.jsonl", "data/train/data.list"):
        write(folder / name, rows)
    for i, name in enumerate(("read", "calls", "meetings")):
        write(folder / f"{name}.jsonl", rows[i::3])
    write(folder / "speakers.jsonl", [r | {"speaker": f"s{i % 3}"} for i, r in enumerate(rows)])
    write(folder / "clips.csv", ["clip,words", *(f"{r['wav']},{r['txt']}" for r in rows)])
    write(folder / "lists/test.csv", ["path,text", "a.wav,hello"])
    write(folder / "cv/en/train.tsv", ["path\tsentence\tage\taccents", "a.wav\thello\tteens\tnone"])
    for name in ("corpus/test", "cv/en/clips", "musan/noise", "musan/music", "simulated_rirs"):
        write_wav(folder / name / "a.wav", voice(0.3))
    (folder / "shards").mkdir()
    for i, row in enumerate(rows[:4]):
        with tarfile.open(folder / f"shards/train-{i:03d}.tar", "w") as shard:
            shard.add(folder / row["wav"], f"packed{i}.wav")


def write_vocabularies(folder):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS), model_writer=model, model_type="bpe", vocab_size=30
    )
    (folder / "bpe.model").write_bytes(model.getvalue())
    write(folder / "units.txt", [f"{s} {i}" for i, s in enumerate(["<blank>", "▁", *LETTERS])])
    capitals = {s: i for i, s in enumerate(["<pad>", "|", *map(str.upper, LETTERS)])}
    write(folder / "vocab.json", capitals)

    whisper = tokenizers.Tokenizer(tokenizers.models.BPE(vocab_of(["Ġ", *LETTERS]), []))
    whisper.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    prompt = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "notimestamps"]
    whisper.add_special_tokens([f"<|{name}|>" for name in prompt])
    write(folder / "whisper-tiny/tokenizer.json", whisper.to_str())


def vocab_of(symbols):
    return {symbol: i for i, symbol in enumerate(symbols)}


def write_chats(folder, rows):
    write_model(folder)
    chats = [{"messages": chat_of(AUDIO, r["txt"]), "audios": [r["wav"]]} for r in rows[:2]]
    write_rows(folder / "chats.jsonl", chats)


def write_toolkits_data(folder, rows):
    wenet = {
        "tokenizer": "char",
        "tokenizer_conf": {"symbol_table_path": "units.txt"},
        "dataset_conf": {"fbank_conf": {"num_mel_bins": 80}, "batch_conf": {"batch_size": 4}},
    }
    write(folder / "conf/train_conformer.yaml", wenet)

    for name, part in (("train.json", rows[4:]), ("calls.json", rows[:4])):
        write(folder / name, [{"audio_filepath": r["wav"], "text": r["txt"]} for r in part])
    (folder / "tokenizer").mkdir()
    shutil.copy(folder / "bpe.model", folder / "tokenizer/tokenizer.model")
    nemo = {"manifest_filepath": "train.json", "batch_size": 4}
    tokenizer = {"type": "bpe", "dir": "tokenizer"}
    write(folder / "conf/model.yaml", {"model": {"train_ds": nemo, "tokenizer": tokenizer}})

    process = {"process": [{"type": "fbank_kaldi"}]}
    write(folder / "conf/conformer.yaml", {"batch_size": 4, "preprocess_config": process})
    sound = {"name": "input1", "shape": [1.0, 80], "filetype": "sound"}
    output = [{"name": "target1", "shape": [2, 9], "tokenid": "7 3"}]
    write(
        folder / "data/manifest.train",
        [{"utt": r["key"], "input": [sound | {"feat": r["wav"]}], "output": output} for r in rows],
    )

    for subset in ("train-clean-100", "train-clean-360", "train-other-500"):
        path = folder / f"corpora/LibriSpeech/{subset}/{subset[-3:]}/1/{subset[-3:]}-1-0000.flac"
        path.parent.mkdir(parents=True)
        soundfile.write(path, voice(2.5), 16000)

    ljspeech = folder / "corpora/LJSpeech-1.1"
    write(ljspeech / "metadata.csv", [f"{r['key']}|{r['txt']}|{r['txt']}" for r in rows])
    for row in rows:
        write_wav(ljspeech / "wavs" / row["wav"], voice(0.3, 22050), 22050)

    cuts = [cut_of(folder / row["wav"], row["txt"]) for row in rows[-3:]]
    write_icefall_data(folder / "data/fbank", cuts, cuts[:1])

    valle = folder / "corpora/valle"
    write(valle / "audio_ann_sum.txt", [f"{r['key']}|1.0|en|{r['txt']}|" for r in rows])
    model = {"vocab": vocab_of(["_", *LETTERS]), "merges": []}
    write(valle / "bpe_69.json", {"pre_tokenizer": {"type": "Whitespace"}, "model": model})
    with h5py.File(valle / "audio_sum.hdf5", "w") as file:
        for row in rows:
            file[f"{row['key']}/audio"] = np.ones((8, 75), np.int16)
            file[f"{row['key']}/text"] = np.zeros(0, np.int16)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, speechfeed_bin):
    """A folder with every file that the manual's examples name."""
    folder = tmp_path_factory.mktemp("corpus")
    keys = write_corpus(folder, np.linspace(1, 1.3, len(TEXTS)))
    rows = [{"key": k, "wav": f"{k}.wav", "txt": t} for k, t in zip(keys, TEXTS, strict=True)]
    write_manifests(folder, rows)
    write_vocabularies(folder)
    write_chats(folder, rows)
    write_toolkits_data(folder, rows)
    launch.python(ROOT / "examples/make_task_data.py", folder / "data")
    job = {"stages": ["fbank"], "text": {"tokenizer": "bpe.model"}, "batch": {"size": 2}}
    write(folder / "job.yaml", job | {"data": "train.list"})
    write(folder / "dev.yaml", job | {"data": "dev.list"})
    return folder


@pytest.fixture
def folder(corpus, tmp_path, monkeypatch):
    """A copy of the corpus, which is the working directory."""
    shutil.copytree(corpus, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, input_values, labels, attention_mask=None):
        return {"loss": (self.weight * input_values).square().mean()}


def readers_own_code():
    """Returns what the examples leave to the reader."""
    model = Model()
    return {
        "model": model,
        "args": argparse.Namespace(manifest_dir=Path("data/fbank"), seed=42),
        "sampler_state_dict": None,
        "optimizer": torch.optim.SGD(model.parameters(), lr=1e-3),
        "row_losses": lambda model, batch: model.weight * batch["features"].mean(dim=(1, 2)),
        "row_errors": lambda model, batch: (batch["valid"], batch["token_lengths"]),
    }


def run_job(text, folder):
    name = re.match(r"# (\S+\.yaml)\n", text)
    path = folder / (name[1] if name else "example.yaml")
    job = yaml.safe_load(text)
    missing = {} if "recipe" in job else {k: v for k, v in MINIMAL_JOB.items() if k not in job}
    path.write_text(text + (yaml.safe_dump(missing) if missing else ""))
    with speechfeed.Loader(path) as loader:
        assert sum(batch["valid"].sum() for batch in loader) > 0
        assert not loader.account.failed
        assert not any("unreadable" in reason for reason in loader.account.left_out)


def run_commands(text):
    path = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", text], env=os.environ | {"PATH": path}, check=True, timeout=120)


def run_page(page, folder):
    """Runs a page's examples, and returns the variables that its Python leaves."""
    variables = readers_own_code() | {"__name__": "__main__"}
    for block in examples(page):
        if block.why_not_run:
            continue
        print(f"running {page.name}:{block.line}")
        if block.language == "yaml":
            run_job(block.text, folder)
        elif block.language == "sh":
            run_commands(block.text)
        else:
            if name := re.match(r"# (\S+\.py)\n", block.text):
                (folder / name[1]).write_text(block.text)
            # The blank lines make a traceback point into the page.
            exec(compile("\n" * block.line + block.text, page, "exec"), variables)
    return variables


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_run(page, folder):
    for value in run_page(page, folder).values():
        if isinstance(value, speechfeed.Loader):
            value.close()


def test_the_page_of_tasks_shows_each_job_of_the_examples():
    named = [b.text for b in examples(ROOT / "docs/tasks.md") if b.text.startswith("# ")]
    assert sorted(named) == sorted(job.read_text() for job in ROOT.glob("examples/tasks/*.yaml"))


def test_few_examples_are_not_run():
    marked = [page.name for page in PAGES for block in examples(page) if block.why_not_run]
    assert collections.Counter(marked) == NOT_RUN


def test_every_block_names_a_language_that_is_run_or_needs_no_running():
    languages = {match[2] for page in PAGES for match in FENCED.finditer(page.read_text())}
    assert languages <= {"yaml", "python", "sh", "console", "diff", "go", "json", "mermaid", "text"}


def test_wenets_functions_leave_filler_out_of_validation(folder, monkeypatch):
    """That page only defines functions, so this calls them as WeNet's trainer would."""
    page = run_page(ROOT / "docs/wenet.md", folder)
    configs = yaml.safe_load((folder / "conf/train_conformer.yaml").read_text())
    configs["dataset_conf"]["batch_conf"]["batch_size"] = 5
    args = types.SimpleNamespace(train_data="train.list", cv_data="dev.list")
    tokenizer = types.SimpleNamespace(vocab_size=lambda: 21)

    def batch_forward(model, batch, scaler, info_dict, device):
        assert len(batch["keys"]) == len(batch["langs"]) == len(batch["feats"])
        loss = batch["target_lengths"].double().mean()
        return {"loss_dict": {"loss": loss, "loss_ctc": None, "th_accuracy": loss / 100}}

    # The ranks run in turn, so only the last one is given the results of all.
    ranks, gathered = len(TEXTS) + 1, []

    def all_gather_object(results, ours):
        gathered.append(ours)
        results[:] = gathered

    page |= {"batch_forward": batch_forward, "copy": copy, "torch": torch}
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: ranks)
    monkeypatch.setattr(torch.distributed, "all_gather_object", all_gather_object)
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    for rank in range(ranks):
        monkeypatch.setenv("RANK", str(rank))
        *_, train, cv = page["init_dataset_and_dataloader"](args, dict(configs), tokenizer)
        with train, cv:
            means = page["cv"](types.SimpleNamespace(device="cpu"), Model(), cv, configs)
    assert 0 in [rows for rows, _ in gathered]
    letters = np.mean([len(text) for text in TEXTS])
    assert means == pytest.approx({"loss": letters, "acc": letters / 100})


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """Returns the anchors that GitHub gives a page's headings."""
    seen, found = collections.Counter(), set()
    for heading in re.findall(r"^#+ (.*)$", prose(page), re.M):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(page):
    """Returns the targets of a page's links into the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return {target for target in targets if "://" not in target}


def is_broken(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (anchor != "" and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = {link for link in links(page) if is_broken(page, link)}
    assert not broken


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages | {"CHANGELOG.md", "CONTRIBUTING.md"} <= links(ROOT / "README.md")
