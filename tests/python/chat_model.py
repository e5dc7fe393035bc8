"""A small chat model's tokenizer and template, for the tests of chats and for the manual."""

import json

import tokenizers

AUDIO = "<|AUDIO|>"
SPECIAL = ["<|pad|>", "<|im_start|>", "<|im_end|>", "<s>", "</s>", "<|CODES|>", AUDIO]
# `generation` tags change no text. They tell transformers, and only it, where the labels are.
CHATML = """\
{% for m in messages %}
<|im_start|>{{ m.role }}
{% if m.role == 'assistant' %}
{% generation %}{{ m.content | trim }}<|im_end|>{% endgeneration %}
{% else %}
{{ m.content }}<|im_end|>
{%- endif %}

{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def write_model(folder, template=CHATML):
    """Writes the files into `folder/model`, and returns the stage's options that name them."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ċ", "Ċ")]
    vocabulary = {s: i for i, s in enumerate([*SPECIAL, *alphabet, *map("".join, merges)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(["<think>", "</think>", "<clip>"])
    model = folder / "model"
    model.mkdir(exist_ok=True)
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "chat_template.jinja").write_text(template)
    config = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "</s>"}}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    return {"tokenizer": "model/tokenizer.json", "template": "model/chat_template.jinja"}


def chat_of(*contents):
    """Returns messages of the user and the assistant in turn."""
    return [{"role": ("user", "assistant")[i % 2], "content": c} for i, c in enumerate(contents)]


def write_rows(path, rows):
    keyed = ({"key": f"c{number}"} | row for number, row in enumerate(rows))
    path.write_text("".join(json.dumps(row) + "\n" for row in keyed))
