"""Normalised texts equal those of Python's own functions, and reach the batch."""

import json
import re
import unicodedata

import pytest

from conftest import dump, run_cli, voice, write_job, write_wav
from tokenizer_peer import awkward_lines

REPLACEMENTS = [
    (r"[^\w\s']", ""),
    (r"[\W_]+", "-"),
    (r"\b(an|re)\b|\Bo\B", r"<\1>"),
    (r"(?P<digit>\d)(?P=digit)(.)", r"\2\g<digit>\\\n$1"),
    (r"(?i)(?<!m)c|[][]|l{,2}s|[\U0001F600-\U0001F64F\u4e00-\u4eff]", r"\g<0>\g<0>"),
    (r"\s\S|[^\S\n]", "."),
    (r"\.\Z|e*", "_"),
]
RULES = {
    "lower": str.lower,
    "upper": str.upper,
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "collapse_spaces": lambda text: " ".join(text.split()),
    "remove_punctuation": lambda text: "".join(
        c for c in text if not unicodedata.category(c).startswith("P")
    ),
}


def write_texts(folder, texts, **columns):
    write_wav(folder / "a.wav", voice(0.02))
    rows = ({"key": str(i), "wav": "a.wav", "txt": t, **columns} for i, t in enumerate(texts))
    (folder / "data.list").write_text("\n".join(map(json.dumps, rows)))


def test_rules_do_what_python_does(tmp_path):
    texts = [text for text in awkward_lines(400) if "\u0302\u0323" * 15 not in text]
    write_texts(tmp_path, texts)
    cases = [
        *RULES.items(),
        *(
            ({"replace": p, "with": w}, lambda t, p=p, w=w: re.sub(p, w, t))
            for p, w in REPLACEMENTS
        ),
    ]
    stages = [{"normalize_text": {"to": f"t{i}", "rules": c[0]}} for i, c in enumerate(cases)]
    fields = [{"name": f"t{i}"} for i in range(len(cases))]
    keys = {"mode": "test", "stages": stages, "batch": {"size": 500}, "collate": fields}
    (batch,) = dump(write_job(tmp_path, data="data.list", **keys), tmp_path / "out")
    assert len(batch["keys"]) == len(texts)
    for i, (rule, expected) in enumerate(cases):
        for key, got in zip(batch["keys"], batch[f"t{i}"], strict=True):
            assert got == expected(texts[int(key)]), f"{rule}: {texts[int(key)]!a}"


def test_the_batch_has_the_text_that_was_tokenized(tmp_path):
    write_texts(tmp_path, ["A, b!"])
    (tmp_path / "vocab.json").write_text('{"<unk>": 0, "|": 4, "a": 1, "b": 2, "</s>": 3}')
    stages = [{"normalize_text": {"rules": ["lower", "remove_punctuation"]}}]
    text = {"table": "vocab.json", "start": 7, "end": "</s>"}
    job = write_job(tmp_path, data="data.list", stages=stages, text=text, batch={"size": 1})
    (batch,) = dump(job, tmp_path / "out")
    assert (batch["text"], batch["tokens"].tolist()) == (["a b"], [[7, 1, 4, 2, 3]])


def test_a_normalised_column_is_still_a_transcript(tmp_path):
    write_texts(tmp_path, ["a"], said="a")
    keys = {
        "data": {"path": "data.list", "keep": ["said"]},
        "stages": [
            {"normalize_text": {"from": "said", "rules": "lower"}},
            {"chunk": {"seconds": 0.01}},
        ],
        "text": {"from": "said", "table": ["a"]},
        "fields": ["audio", "tokens"],
    }
    done = run_cli("plan", write_job(tmp_path, batch={"size": 1}, **keys))
    assert "but not its text" in done.stderr


@pytest.mark.parametrize("tokenizers", ["{en: en.json, de: de.json}", "[en: en.json, de: de.json]"])
def test_tokenizers_are_numbered_in_the_order_that_is_written(tmp_path, tokenizers):
    write_texts(tmp_path, ["ja"], lang="de")
    for name, vocab in {"en": {"yes": 0, "no": 1}, "de": {"ja": 0}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"model": {"vocab": vocab}}))
    options = f"tokenizers: {tokenizers}, language_from: lang"
    (tmp_path / "job.yaml").write_text(f"""
        data: {{path: data.list, keep: [lang]}}
        stages: [tokenize: {{{options}, to: other}}]
        text: {{{options}}}
        batch: {{size: 1}}
        collate: [name: tokens, name: other]
    """)
    (batch,) = dump(tmp_path / "job.yaml", tmp_path / "out")
    assert batch["tokens"].tolist() == batch["other"].tolist() == [[2]]
