"""Awkward texts, and a comparison of our ids for them with those of Hugging Face's tokenizers."""

import json
import random

import tokenizers
from tokenizers import pre_tokenizers

from conftest import dump, voice, write_job, write_wav

SYLLABLES = "the an ing er st re lo ll l oo o ss s qu ix Mc A I ee e 00 0 19 n't".split()  # noqa: SIM905
# What the models are trained on, and then what they have never seen.
FAMILIAR = [
    "的一是不了人我在有他这中大来上国个到说们",
    "éèêàçñöüßåøÉÑ",
    ".,!?-_'\"()",
    "ʰˈˌ⁼…→↓↑ɑæʃ",
    ["<noise>", "[MASK]", "ab c", "ＸＹ", "..."],
]
STRANGE = [
    "龘靐齉鿕𠀀あアｶﾞ한글",
    ["😀", "👍🏽", "👨\u200d👩\u200d👧", "🇫🇷", "❤\ufe0f"],
    "ＡＢｃ１２３！，（）ﬁ½㈱™Ⅷ²Ⓐ\ufdfa",
    ["e\u0301", "A\u030a", "a\u0323\u0302", "\u0301", "\u1112\u1161\u11ab", "कि", "٣"],
    "\t\n\r\x0b\x1c\x85\xa0\u2003\u2028\u3000\u200b\ufeff\x01\x7f\ufffd▁",
    ["  ", "   ", "<unk>", "<s>", "</s>", "<0x41>", "[UNK]", "[MASK", "<no", "<noise>>"],
]
# What tells one implementation of a tokenizer.json's steps from another.
TREACHEROUS = [
    [
        "'S",
        "'LL",
        "'Re",
        "'ſ",
        "'d",
        "\r\n",
        " \n ",
        "12345",
        "0000000",
        "$",
        "^",
        "##",
        "\x00\x04",
    ],
    ["İ", "ΟΔΟΣ", "ǅ", "ẞ", "㋿", "\u08d4", "\u0d3b", "\u2e43", "\u0600", "क्षि", "ﾊﾟ", "Ａ\u0301"],
    ["²\u0301", "\u0302\u0323" * 20, "\u212b", "\u0958", "\u0b47\u0b3e", "\U000110a5\U000110ba"],
    ["<mask>", "<extra_id_7>", "<extra_id_77>", "<|im_end|>", "[SEP]", "<pad>", "x" * 99],
]


def lines(count, seed, groups):
    rng = random.Random(seed)

    def word():
        group = SYLLABLES if rng.random() < 0.6 else rng.choice(groups)
        return "".join(rng.choices(group, k=rng.randint(1, 4))) + rng.choice(["", " ", " "])

    return ["".join(word() for _ in range(rng.randint(1, 25))) for _ in range(count)]


def awkward_lines(count):
    short = ["", " ", " \t ", "▁", "\u200b", " a ", "l" * 301]
    return short + lines(count, 4, FAMILIAR + STRANGE + TREACHEROUS)


def revealing(normalizer=None, pre_tokenizer=None):
    """Returns a tokenizer whose ids spell the normalised text, with a mark before each word."""
    vocab = {f"<0x{b:02X}>": b for b in range(256)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [], byte_fallback=True))
    mark = pre_tokenizers.Metaspace("\ue000", split=False)
    tokenizer.normalizer = normalizer
    if pre_tokenizer:
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizer, mark])
    return tokenizer


def assert_ids_of_files(folder, paths, texts, **options):
    """Asserts that each tokenizer.json gives us the library's ids, all in one run."""
    write_wav(folder / "a.wav", voice(0.02))
    rows = (json.dumps({"key": str(i), "wav": "a.wav", "txt": t}) for i, t in enumerate(texts))
    (folder / "data.list").write_text("\n".join(rows))
    stages, fields = [], []
    for name, path in paths.items():
        keys = {"tokenizer": str(path), "to": name, "allow_unknown": True}
        stages.append({"tokenize": keys | options})
        fields.append({"name": name, "pad": -1})
    keys = {"mode": "test", "stages": stages, "batch": {"size": 200}, "collate": fields}
    batches = dump(write_job(folder, data="data.list", **keys), folder / "out")
    order = [int(key) for batch in batches for key in batch["keys"]]
    assert sorted(order) == list(range(len(texts)))
    for name, path in paths.items():
        ours = (ids[ids >= 0].tolist() for batch in batches for ids in batch[name])
        reference = tokenizers.Tokenizer.from_file(str(path))
        for i, ids in zip(order, ours, strict=True):
            assert ids == reference.encode(texts[i]).ids, f"{name}: {texts[i]!a}"


def assert_ids_of(folder, references, texts):
    paths = {name: folder / f"{name}.json" for name in references}
    for name, reference in references.items():
        reference.save(str(paths[name]))
    assert_ids_of_files(folder, paths, texts)
