"""Token ids from `speechfeed dump` equal those of sentencepiece and tokenizers."""

import collections
import io
import itertools
import json

import pytest
import sentencepiece
import tokenizers

from conftest import dump, run_cli, voice, write_job, write_wav
from tokenizer_peer import FAMILIAR, STRANGE, lines

LEGACY_TIES = [int(n) for n in sentencepiece.__version__.split(".")[:3]] <= [0, 2, 1]

TRAINING = lines(1500, 1, FAMILIAR)
TEXTS = [
    *lines(3000, 2, FAMILIAR + STRANGE),
    *["", " ", " \t ", "▁", "\u200b", " a ", "l" * 301, " ".join(TRAINING[:100])],
]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    wav = str(write_wav(folder / "a.wav", voice(0.02)))
    rows = (json.dumps({"key": str(i), "wav": wav, "txt": text}) for i, text in enumerate(TEXTS))
    (folder / "data.list").write_text("\n".join(rows))
    return folder / "data.list"


def job_for(manifest, tokenizer, **keys):
    text = {"tokenizer": tokenizer.name, "legacy_ties": LEGACY_TIES, **keys}
    batch = {"size": 500}
    return write_job(tokenizer.parent, data=str(manifest), mode="test", text=text, batch=batch)


def assert_same_ids(manifest, tokenizer, encode, **keys):
    got = {}
    for batch in dump(job_for(manifest, tokenizer, **keys), tokenizer.parent / "out"):
        for key, ids, n in zip(batch["keys"], batch["tokens"], batch["token_lengths"], strict=True):
            got[int(key)] = ids[:n].tolist()
    assert len(got) == len(TEXTS)
    for i, text in enumerate(TEXTS):
        assert got[i] == encode(text), ascii(text)


def train_sentencepiece(path, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING),
        model_writer=model,
        vocab_size=700,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


USER_SYMBOLS = ["<noise>", "<no", "[MASK]", "ＸＹ", "ll", "...", "中"]
SENTENCEPIECE_OPTIONS = {
    "default": {},
    "byte-fallback": {"byte_fallback": True},
    "user-symbols": {"user_defined_symbols": USER_SYMBOLS, "control_symbols": ["<sep>"]},
    "both": {"byte_fallback": True, "user_defined_symbols": USER_SYMBOLS},
    "verbatim": {
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    },
    "folded-no-prefix": {"normalization_rule_name": "nmt_nfkc_cf", "add_dummy_prefix": False},
    "space-last": {"treat_whitespace_as_suffix": True, "unk_id": 3, "pad_id": 0},
    "across-words": {"split_by_whitespace": False, "split_by_unicode_script": False},
}


@pytest.mark.parametrize("options", SENTENCEPIECE_OPTIONS)
@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_sentencepiece(manifest, tmp_path, kind, options):
    path = tmp_path / "pieces.model"
    reference = train_sentencepiece(path, model_type=kind, **SENTENCEPIECE_OPTIONS[options])
    assert_same_ids(manifest, path, reference.encode)


def tokenizer_json(rounds, unknown="[UNK]", added=()):
    """Learns merges with no regard to words, so that any wrong word boundary changes the ids."""
    rows = [list(line) for line in lines(400, 3, FAMILIAR + STRANGE[1:])]
    special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    symbols = special + sorted({c for row in rows for c in row if not c.isspace()})
    vocab, merges = {symbol: i for i, symbol in enumerate(symbols)}, []
    for _ in range(rounds):
        pairs = collections.Counter(pair for row in rows for pair in itertools.pairwise(row))
        for (a, b), _ in pairs.most_common(600):
            if a in vocab and b in vocab and a + b not in vocab:
                vocab[a + b] = len(vocab)
                merges.append([a, b])
        for row in rows:
            for i in reversed(range(len(row) - 1)):
                if row[i] + row[i + 1] in vocab:
                    row[i : i + 2] = [row[i] + row[i + 1]]
    new_ids = itertools.count(len(vocab))
    flags = {"single_word": False, "lstrip": False, "rstrip": False}
    added_tokens = [
        {"id": vocab[s] if s in vocab else next(new_ids), "content": s, **flags}
        | {"special": s in special, "normalized": s not in special}
        for s in [*special, *added]
    ]
    return {
        "version": "1.0",
        "added_tokens": added_tokens,
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "BPE", "unk_token": unknown, "vocab": vocab, "merges": merges},
    }


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"rounds": 0}, id="no-merges"),
        pytest.param({"rounds": 4}, id="merges"),
        pytest.param({"rounds": 2, "unknown": None}, id="no-unknown"),
        pytest.param({"rounds": 2, "added": ["<noise>", "<no", "ab c", "an", "e[MA"]}, id="added"),
    ],
)
def test_tokenizer_json(manifest, tmp_path, options):
    path = tmp_path / "tokenizer.json"
    reference = tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json(**options)))
    reference.save(str(path))
    # From version 1.0, a tokenizer is compiled before it encodes.
    encoder = reference.compile() if hasattr(reference, "compile") else reference
    # Without an unknown token, tokenizers drops what it does not know, which a job must ask for.
    keys = {} if options.get("unknown", True) else {"unknown": "drop"}
    assert_same_ids(manifest, path, lambda text: list(encoder.encode(text).ids), **keys)


@pytest.mark.parametrize("use_regex", [True, False])
@pytest.mark.parametrize("add_prefix_space", [True, False])
def test_byte_level(manifest, tmp_path, add_prefix_space, use_regex):
    level = tokenizers.pre_tokenizers.ByteLevel
    reference = tokenizers.Tokenizer(tokenizers.models.BPE())
    # Merges learnt across words show any wrong word boundary.
    reference.pre_tokenizer = level(use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=level.alphabet(), special_tokens=["<s>", "</s>"]
    )
    reference.train_from_iterator(lines(1500, 3, FAMILIAR + STRANGE), trainer)
    reference.pre_tokenizer = level(add_prefix_space=add_prefix_space, use_regex=use_regex)
    reference.add_tokens(["<noise>", "ab c", tokenizers.AddedToken("[MASK]", lstrip=True)])
    reference.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s> </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    reference.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(manifest, tmp_path / "tokenizer.json", lambda text: reference.encode(text).ids)


@pytest.mark.parametrize("kind", ["word", "char"])
def test_sentencepiece_words_and_characters(manifest, tmp_path, kind):
    path = tmp_path / "pieces.model"
    assert_same_ids(manifest, path, train_sentencepiece(path, model_type=kind).encode)


def test_a_normalizer_is_refused_by_name(manifest, tmp_path):
    document = tokenizer_json(0) | {"normalizer": {"type": "Nmt"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    done = run_cli("plan", job_for(manifest, tmp_path / "tokenizer.json"))
    assert done.returncode != 0
    assert "normalizer Nmt" in done.stderr
