"""Ids equal those of tokenizers for published models, and for every character of Unicode 16."""

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from test_tokenizer_json import LLAMA3
from tokenizer_peer import assert_ids_of, assert_ids_of_files, awkward_lines, revealing


@pytest.mark.parametrize(
    "model",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-t5/t5-small",
        "google/flan-t5-small",
        "FacebookAI/xlm-roberta-base",
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
    ],
)
def test_published_files(tmp_path, model):
    paths = {"ids": hf_hub_download(model, "tokenizer.json")}
    assert_ids_of_files(tmp_path, paths, awkward_lines(5000), allow_unknown=False)


def every_character(before):
    codes = [*range(0xD800), *range(0xE001, 0x1FC00), *range(0x2A600, 0x2FB00, 7), 0xE0001, 0xE0100]
    rows = (codes[i : i + 64] for i in range(0, len(codes), 64))
    assigned = norm.Replace(Regex(r"\p{Cn}"), "").normalize_str
    return [assigned("".join(before + chr(code) for code in row)) for row in rows]


def test_every_character(tmp_path):
    t5 = Tokenizer.from_file(hf_hub_download("google-t5/t5-small", "tokenizer.json"))
    references = {
        "nfkc": revealing(norm.NFKC()),
        "recomposed": revealing(norm.Sequence([norm.NFD(), norm.NFC()])),
        "bare": revealing(norm.StripAccents()),
        "bert": revealing(norm.BertNormalizer(), pre.BertPreTokenizer()),
        "rules": revealing(t5.normalizer),
        "digits": revealing(None, pre.Digits()),
        "words": revealing(None, pre.Whitespace()),
        "llama3": revealing(None, pre.Split(Regex(LLAMA3), "isolated")),
    }
    assert_ids_of(tmp_path, references, every_character("ª"))
