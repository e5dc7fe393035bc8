"""The job of docs/whisper.md equals Hugging Face's WhisperProcessor. Downloads the tokenizers."""

import json
import random
import re
import shutil
import sys
import unicodedata

import numpy as np
import pytest
import tokenizers
import yaml
from huggingface_hub import hf_hub_download
from transformers import WhisperFeatureExtractor, WhisperTokenizer
from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

import speechfeed
from conftest import ROOT, dump, run_cli, voice, write_job, write_wav

WHISPER = "openai/whisper-tiny"

WORDS = """
The quick brown fox DON'T don't it’s I'm we've they'll he'd you're 'tis o'clock ''s 1984 3.14 $2,500
Größe été mañana Привет мир Ελλάδα مرحبا بالعالم שלום नमस्ते दुनिया বাংলা தமிழ் สวัสดีครับ ქართული
你好，世界。 日本語のテキスト 안녕하세요 Việt አማርኛ မြန်မာ ٣٤٥ ½ Ⅷ
😀 👍🏽 👨\u200d👩\u200d👧 🇫🇷 ❤\ufe0f e\u0301
... ?! -- (a) "b" <| |> <|en <|laugh|> <s> </s> <mask> <pad> <|startoflm|> \x00 \x7f \xad \ufffd
""".split()  # noqa: SIM905
GAPS = [" "] * 12 + [
    "",
    "",
    "  ",
    "   ",
    "\t",
    "\n",
    "\r\n",
    " \n ",
    *"\x0b\x1c\x85\xa0\u2028\u3000\u200b",
]


def texts(count):
    rng = random.Random(0)
    known = [
        chr(c)
        for c in range(sys.maxunicode)
        if unicodedata.category(chr(c)) not in ("Cn", "Cs", "Co")
    ]

    def word():
        return rng.choice(WORDS) if rng.random() < 0.9 else "".join(rng.choices(known, k=2))

    lines = (
        "".join(rng.choice(GAPS) + word() for _ in range(rng.randint(1, 20))) for _ in range(count)
    )
    return ["", " ", "  ", "a" * 3000, *(line + rng.choice(GAPS) for line in lines)]


TEXTS = texts(5000)


def documented_job(folder):
    (folder / "whisper-tiny").mkdir()
    shutil.copy(hf_hub_download(WHISPER, "tokenizer.json"), folder / "whisper-tiny")
    return yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", (ROOT / "docs/whisper.md").read_text(), re.S)[1]
    )


def write_rows(folder, rows):
    write_wav(folder / "a.wav", voice(0.02))
    lines = (json.dumps({"key": str(i), "wav": "a.wav"} | row) for i, row in enumerate(rows))
    (folder / "train.jsonl").write_text("\n".join(lines))


def token_ids(folder, rows, text, keep=()):
    write_rows(folder, rows)
    data = {"path": "train.jsonl", "keep": keep}
    job = write_job(folder, data=data, mode="test", text=text, batch={"size": 500})
    got = {}
    for batch in dump(job, folder / "out"):
        for key, ids, n in zip(batch["keys"], batch["tokens"], batch["token_lengths"], strict=True):
            got[int(key)] = ids[:n].tolist()
    return [got[i] for i in range(len(rows))]


@pytest.mark.parametrize("model", [WHISPER, "openai-community/gpt2", "FacebookAI/roberta-base"])
def test_ids_equal_those_of_tokenizers(tmp_path, model):
    path = hf_hub_download(model, "tokenizer.json")
    lines = [*TEXTS, "a <|endoftext|> b<|en|><|1.20|>"]
    got = token_ids(tmp_path, [{"txt": line} for line in lines], {"tokenizer": path})
    reference = tokenizers.Tokenizer.from_file(path)
    for line, ids in zip(lines, got, strict=True):
        assert ids == reference.encode(line).ids, ascii(line)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"language": "Hindi"}, {"language": "Hindi", "task": "transcribe"}),
        (
            {"language": "de", "task": "translate"},
            {"language": "de", "task": "translate", "add_prefix_space": True},
        ),
        ({"language": "none", "timestamps": True}, {"predict_timestamps": True}),
    ],
)
def test_ids_equal_those_of_whisper_tokenizer(tmp_path, ours, theirs):
    text = {
        "tokenizer": hf_hub_download(WHISPER, "tokenizer.json"),
        "whisper": ours | {"start_token": True},
        "add_prefix_space": "add_prefix_space" in theirs,
    }
    lines = TEXTS + ["<|0.00|> Hello.<|1.20|><|1.20|>So <|30.00|>"] * ("timestamps" in ours)
    got = token_ids(tmp_path, [{"txt": line} for line in lines], text)
    want = WhisperTokenizer.from_pretrained(WHISPER, **theirs)(lines).input_ids
    for line, ids, their_ids in zip(lines, got, want, strict=True):
        assert ids == their_ids, ascii(line)


def test_each_row_has_its_own_language(tmp_path):
    names = [name for name in [*LANGUAGES, *TO_LANGUAGE_CODE] if name not in ("yue", "cantonese")]
    text = {
        "tokenizer": hf_hub_download(WHISPER, "tokenizer.json"),
        "whisper": {"language_from": "locale"},
    }
    got = token_ids(tmp_path, [{"txt": "Hi", "locale": name} for name in names], text, ["locale"])
    reference = WhisperTokenizer.from_pretrained(WHISPER, task="transcribe")
    for name, ids in zip(names, got, strict=True):
        reference.set_prefix_tokens(language=name)
        assert ids == reference("Hi").input_ids[1:], name

    # Only large-v3 and later have a token for Cantonese.
    write_rows(tmp_path, [{"txt": "Hi", "locale": "en"}, {"txt": "Hi", "locale": "yue"}])
    done = run_cli("plan", tmp_path / "job.yaml")
    assert done.returncode != 0
    assert re.search(r'train.jsonl:2.*no token for the language "yue"', done.stderr)


@pytest.mark.parametrize("bins", [80, 128])
def test_the_documented_job(tmp_path, bins):
    whole = voice(31)
    clips = [whole[:n] for n in (1, 160, 161, 4000, 80_001, 479_601, 479_900, 480_000)]
    clips += [
        np.zeros(16000, np.int16),
        voice(2, seed=1) // 2000,
        (whole[:32000] * np.hanning(32000)).astype(int),
    ]
    kept = len(clips)
    clips += [whole[:480_001], whole[:100], whole[:100]]
    lines = [*TEXTS[4 : kept + 3], " a" * 444, "too long", " a" * 445, "stop<|endoftext|>"]
    write_rows(tmp_path, [{"txt": line, "wav": f"{i}.wav"} for i, line in enumerate(lines)])
    for i, clip in enumerate(clips):
        write_wav(tmp_path / f"{i}.wav", clip)
    job = documented_job(tmp_path)
    job["stages"][1]["whisper"]["bins"] = bins
    del job["filter"]["max_seconds"]  # The stage alone must refuse to cut.
    path = write_job(tmp_path, **job)

    [batch] = dump(path, tmp_path / "out")
    rows = [int(key) for key in batch["keys"]]
    assert sorted(rows) == list(range(kept))
    audio = [clips[i].astype(np.float32) / 32768 for i in rows]
    want = WhisperFeatureExtractor(feature_size=bins)(
        audio, sampling_rate=16000, return_attention_mask=True
    )
    assert batch["input_features"].shape == (kept, bins, 3000)
    print("largest difference:", np.abs(batch["input_features"] - want.input_features).max())
    np.testing.assert_allclose(batch["input_features"], want.input_features, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(batch["attention_mask"], want.attention_mask)
    tokenizer = WhisperTokenizer.from_pretrained(WHISPER, language="en", task="transcribe")
    text = tokenizer([lines[i] for i in rows], padding=True, return_tensors="np")
    np.testing.assert_array_equal(
        batch["labels"], np.where(text.attention_mask, text.input_ids, -100)[:, 1:]
    )
    assert batch["labels"].shape[1] == 448

    said = run_cli("plan", path).stdout
    for reason in [
        "longer than whisper's pad_to_seconds",
        "above filter.max_tokens",
        "<|endoftext|>",
    ]:
        assert reason in said


def test_a_previous_text_equals_whisper_tokenizers_prompt(tmp_path):
    rows = [{"txt": "Guten Tag.", "before": line, "task": "translate"} for line in TEXTS[:300]]
    rows = [row for row in rows if row["before"].strip() and "<|" not in row["before"]]
    prompt = {"language": "de", "task_from": "task", "previous_from": "before", "start_token": True}
    text = {"tokenizer": hf_hub_download(WHISPER, "tokenizer.json"), "whisper": prompt}
    got = token_ids(tmp_path, rows, text, keep=["before", "task"])
    reference = WhisperTokenizer.from_pretrained(WHISPER, language="de", task="translate")
    for row, ids in zip(rows, got, strict=True):
        start, *previous = reference.get_prompt_ids(row["before"]).tolist()
        assert ids == [start, *previous[-223:], *reference(row["txt"]).input_ids], ascii(row)


def test_a_previous_text_counts_in_neither_the_totals_nor_the_rate_of_speech(tmp_path):
    write_rows(tmp_path, [{"txt": "a", "before": " b" * words} for words in (0, 5, 300)])
    job = documented_job(tmp_path)
    job["data"] = {"path": "train.jsonl", "keep": ["before"]}
    job["text"]["whisper"]["previous_from"] = "before"
    job["collate"].append({"name": "decoder_input_ids", "pad": 50257})
    job["filter"] = {"ticks_per_second": 100, "max_tokens_per_tick": 4}  # Eight tokens in a row.
    with speechfeed.Loader(write_job(tmp_path, **job)) as loader:
        [batch] = loader
        assert len(batch["labels"]) == 3
        assert batch["step_tokens"] == (batch["labels"] != -100).sum()
