"""Each kind of step of a tokenizer.json gives the ids of Hugging Face's tokenizers."""

import io
import json

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tokenizer_peer import FAMILIAR, STRANGE, assert_ids_of, awkward_lines, lines, revealing

TEXTS = awkward_lines(250)
TRAINING = lines(150, 1, FAMILIAR + STRANGE[3:])
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN = LLAMA3.replace("{1,3}", "")
BYTES = [f"<0x{b:02X}>" for b in range(256)]


def sentencepiece_rules():
    """Returns the precompiled_charsmap of nmt_nfkc, which is the longest field of a model."""
    model = io.BytesIO()
    options = {"model_type": "char", "minloglevel": 2, "model_writer": model}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["a"]), **options)
    rest = model.getvalue().partition(b"\x08nmt_nfkc\x12")[2]
    size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(rest[:3]))
    return rest[3 : 3 + size]


def test_normalizers(tmp_path):
    steps = {
        "nfc": norm.NFC(),
        "nfd": norm.NFD(),
        "nfkc": norm.NFKC(),
        "bare": norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Strip()]),
        "llama2": norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        "spaces": norm.Sequence([norm.Strip(left=False), norm.Replace(Regex(" {2,}"), "_")]),
        "pattern": norm.Replace(Regex(r"^\s+|(?<=\d)(?=\p{L})|[.,]+$"), "#"),
        "uncased": norm.BertNormalizer(),
        "cased": norm.BertNormalizer(lowercase=False),
        "accents": norm.BertNormalizer(False, False, strip_accents=False),
        "rules": norm.Precompiled(sentencepiece_rules()),
    }
    assert_ids_of(tmp_path, {name: revealing(step) for name, step in steps.items()}, TEXTS)


def test_pre_tokenizers(tmp_path):
    steps = {
        "words": pre.Whitespace(),
        "spaces": pre.WhitespaceSplit(),
        "bert": pre.BertPreTokenizer(),
        "digits": pre.Digits(individual_digits=True),
        "falcon": pre.Sequence([pre.Punctuation("contiguous"), pre.ByteLevel(), pre.Digits()]),
        "qwen": pre.Split(Regex(QWEN), "isolated"),
        "llama3": pre.Split(Regex(LLAMA3), "isolated"),
        "other": pre.Split(Regex(LLAMA3.replace(r"\p{L}+", r"[\p{L}\p{M}]+")), "isolated"),
        **{scheme: pre.Metaspace(prepend_scheme=scheme) for scheme in ["always", "first", "never"]},
    }
    for how in ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]:
        steps[how] = pre.Split("l", how)
        steps[f"not_{how}"] = pre.Split(Regex(r"[eos]|\d+"), how, invert=True)
    references = {name: revealing(None, step) for name, step in steps.items()}
    references["stripped"] = revealing(norm.Strip(), pre.Metaspace(prepend_scheme="first"))
    for name in ["first", "stripped"]:
        references[name].add_special_tokens(["<s>"])
    assert_ids_of(tmp_path, references, TEXTS)


def test_added_tokens(tmp_path):
    references = {}
    for flag in ["lstrip", "rstrip", "single_word", "special"]:
        for normalized in [False, True]:
            reference = revealing(norm.Sequence([norm.NFKC(), norm.Lowercase()]), pre.Metaspace())
            contents = ["<noise>", "<no", "[MASK]", "ＸＹ", "an", "ab c", "é"]
            options = {flag: True, "normalized": normalized}
            reference.add_tokens([*(AddedToken(c, **options) for c in contents), "ing", "e<"])
            references[f"{flag}_{normalized}".lower()] = reference
    assert_ids_of(tmp_path, references, TEXTS)


def trained(model, trainer, pre_tokenizer, normalizer=None, **changes):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(TRAINING, trainer)
    document = json.loads(tokenizer.to_str())
    document["model"] |= changes
    document["added_tokens"] = [t for t in document["added_tokens"] if t["content"] not in BYTES]
    return Tokenizer.from_str(json.dumps(document))


def test_models(tmp_path):
    special = ["<unk>", "<s>", "</s>"]
    common = {"vocab_size": 900, "show_progress": False}

    def bpe(pre_tokenizer, normalizer=None, symbols=(), marks=None, **changes):
        trainer = trainers.BpeTrainer(special_tokens=[*special, *symbols], **common, **marks or {})
        return trained(models.BPE(), trainer, pre_tokenizer, normalizer, **changes)

    def unigram(symbols=(), **changes):
        trainer = trainers.UnigramTrainer(
            special_tokens=[*special, *symbols], unk_token="<unk>", **common
        )
        return trained(models.Unigram(), trainer, pre.Metaspace(), **changes)

    def words(model, trainer):
        trainer = trainer(special_tokens=special, **common)
        return trained(model(unk_token="<unk>"), trainer, pre.BertPreTokenizer())

    byte_level = pre.Sequence(
        [pre.Split(Regex(LLAMA3), "isolated"), pre.ByteLevel(False, use_regex=False)]
    )
    fallback = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    marks = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    references = {
        "qwen": bpe(byte_level, norm.NFC()),
        "llama3": bpe(byte_level, ignore_merges=True, merges=[]),
        "gemma": bpe(None, norm.Replace(" ", "▁"), BYTES, **fallback),
        "few_bytes": bpe(pre.Metaspace(split=False), None, BYTES[:0xE8], **fallback),
        "marked": bpe(pre.Whitespace(), marks=marks, unk_token="<unk>"),
        "t5": unigram(),
        "unigram_bytes": unigram(BYTES, byte_fallback=True),
        "bert": words(models.WordPiece, trainers.WordPieceTrainer),
        "word_level": words(models.WordLevel, trainers.WordLevelTrainer),
    }
    start = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    references["llama3"].post_processor = processors.Sequence([processors.ByteLevel(), start])
    references["bert"].post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    assert_ids_of(tmp_path, references, TEXTS)
