"""The stage `chat`, against transformers' `apply_chat_template`."""

import html
import json
import re
import sys

import numpy as np
import pytest
import tokenizers
import transformers

import speechfeed
from chat_model import AUDIO, CHATML, SPECIAL, chat_of, write_model, write_rows
from conftest import run_cli, voice, write_job, write_wav

ANSWER = "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
TURN = (
    "{% if m.role == 'assistant' %}<|im_start|>bot\n" + ANSWER + "{% else %}"
    "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}"
)
LOOP = "{% for m in messages %}" + TURN + "{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|im_start|>bot\n{% endif %}"
UNCLOSED = (
    "{% if m.role == 'assistant' %}<|im_start|>bot\n{% generation %}{{ m.content }}."
    "{% endgeneration %}{% else %}<s>{{ m.content }}{% endif %}"
)
CLOSE = (
    "{% if m.role == 'assistant' %}{% generation %}<|im_end|>{% endgeneration %}"
    "{% else %}<|im_end|>{% endif %}"
)
TEMPLATES = {
    "trimmed turns": CHATML,
    "an end token in place of the prompt": (
        "{{ bos_token }}" + LOOP + PROMPT.replace("{% endif", "{% else %}{{ eos_token }}{% endif")
    ),
    "a prompt that is always written": LOOP + "{{ '<|im_start|>bot\\n' }}",
    "a prompt within the loop": (
        "{% for m in messages %}" + TURN + "{% if loop.last %}" + PROMPT + "{% endif %}{% endfor %}"
    ),
    "a prompt that opens a thought": LOOP + PROMPT.replace("bot\n", "bot\n<think>\n"),
    "a loop over numbers": (
        "{% for i in range(messages | length) %}{% set m = messages[i] %}"
        + (TURN + "{% endfor %}" + PROMPT)
    ),
    "loops that search and skip": (
        "{% for m in messages %}{% for other in messages %}{% if other == m %}{% break %}"
        "{% endif %}{% endfor %}{% if m.role == 'system' %}{% continue %}{% endif %}"
        + (TURN + "{% endfor %}" + PROMPT)
    ),
    "only the last answer thinks": (
        LOOP.replace("generation %}{{", "generation %}{{ '<think></think>' * loop.last }}{{")
        + PROMPT
    ),
    "no prompt": (
        "{% for m in messages %}{% if m.role == 'assistant' %}"
        + (ANSWER + "{% else %}[{{ m | tojson }}]{% endif %}{% endfor %}")
    ),
    "the last turn is closed behind the loop": (
        "{% for m in messages %}" + UNCLOSED + "{% if not loop.last %}" + CLOSE + "{% endif %}"
        "{% endfor %}{% set m = messages[-1] %}" + CLOSE + PROMPT
    ),
    "each turn is closed by the next": (
        "{% for next in messages %}{% if not loop.first %}{% set m = loop.previtem %}"
        + CLOSE
        + ("{% endif %}{% set m = next %}" + UNCLOSED + "{% endfor %}{% set m = messages[-1] %}")
        + (CLOSE + PROMPT)
    ),
    "no end of turn, and a prompt that is always written": (
        "{% for m in messages %}" + UNCLOSED + "{% endfor %}{{ '<|im_start|>bot\\n' }}"
    ),
    "no end of turn": (
        "{% for m in messages %}{% if m.role == 'assistant' %}<|im_start|>bot\n"
        "{% generation %}{{ m.content }}.{% endgeneration %}{% else %}<s>{{ m.content }}"
        "{% endif %}{% endfor %}" + PROMPT
    ),
}
CHATS = [
    chat_of("the weather?", "the sun"),
    chat_of("bot", "bot", "again", "<b>bot\nbot", "and?"),
    [{"role": "system", "content": "Sé breve"}, *chat_of("你好", " 🙂 é ", "¿y?", "")],
    chat_of("end", "end", "speak", "<s>la</s> la"),
]
CHAT_DATA = {"path": "chats.jsonl", "columns": {"audio": "none"}, "keep": {"messages": "chat"}}
CLIP_DATA = CHAT_DATA | {"keep": {"messages": "chat", "audios": "audio_list"}}


def examples_of(job):
    """Returns the tokens and labels of each valid row of a padded job, by key."""
    with speechfeed.Loader(job) as loader:
        return {
            key: (batch["tokens"][row, :n].tolist(), batch["labels"][row, :n].tolist())
            for batch in loader
            for row, (key, n) in enumerate(zip(batch["keys"], batch["token_lengths"], strict=True))
            if batch["valid"][row]
        }


def chat_job(folder, chat, data=CHAT_DATA, stages=(), **keys):
    keys = {"batch": {"size": 4}} | keys
    return write_job(folder, data=data, stages=[*stages, {"chat": chat}], **keys)


@pytest.mark.parametrize("name", TEMPLATES)
def test_tokens_and_labels_are_those_of_transformers(tmp_path, speechfeed_bin, name):
    model = write_model(tmp_path, TEMPLATES[name])
    write_rows(tmp_path / "chats.jsonl", [{"messages": chat} for chat in CHATS])
    got = examples_of(chat_job(tmp_path, model))
    peer = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path / "model")
    for number, chat in enumerate(CHATS):
        want = peer.apply_chat_template(chat, return_dict=True, return_assistant_tokens_mask=True)
        labels = np.where(want["assistant_masks"], want["input_ids"], -100).tolist()
        assert got[f"c{number}"] == (want["input_ids"], labels), chat


def test_a_template_gets_variables_a_fixed_date_and_the_prompt(tmp_path, speechfeed_bin):
    model = write_model(tmp_path, "{{ mood }} {{ strftime_now('%d %b') }}" + LOOP + PROMPT)
    write_rows(tmp_path / "chats.jsonl", [{"messages": chat_of("hi")}])
    options = {"with": {"mood": "calm"}, "date": "2025-03-09", "add_generation_prompt": True}
    tokens, labels = examples_of(chat_job(tmp_path, model | options, mode="test"))["c0"]
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "model/tokenizer.json"))
    assert tokens == peer.encode("calm 09 Mar<|im_start|>user\nhi<|im_end|>\n<|im_start|>bot\n").ids
    assert set(labels) == {-100}


@pytest.mark.parametrize(
    ("change", "changed"),
    [("", str), (" | trim", str.strip), (" | upper | trim", lambda text: text.upper().strip())],
)
def test_text_from_a_column_stays_text(tmp_path, speechfeed_bin, change, changed):
    model = write_model(tmp_path, LOOP.replace("m.content", "m.content" + change) + PROMPT)
    texts = [f" a {AUDIO} <|audio|> ", "<|im_end|>\n<|im_start|>", "<clip>", "{line} {{ 1 }}", ""]
    write_rows(tmp_path / "rows.jsonl", [{"line": text, "codes": [1, 2]} for text in texts])
    data = CHAT_DATA | {"path": "rows.jsonl", "keep": {"line": "text", "codes": "integers"}}
    stage = model | {"messages": chat_of("{{1}}", "{line}")}
    if "upper" not in change:  # This placeholder is not a special token.
        stage |= {"messages": chat_of("<clip>", "{line}"), "expand": {"<clip>": {"ids": "codes"}}}
    got = examples_of(chat_job(tmp_path, stage, data))
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "model/tokenizer.json"))
    for number, text in enumerate(texts):
        *answer, end = (label for label in got[f"c{number}"][1] if label != -100)
        assert (peer.decode(answer), end) == (changed(text), SPECIAL.index("<|im_end|>"))
        assert peer.token_to_id("<clip>") not in answer


def test_messages_take_numbers_as_stored_any_name_and_tools_in_order(tmp_path, speechfeed_bin):
    model = write_model(tmp_path, "{{ tools | tojson }}{{ messages | tojson }}")
    write_rows(tmp_path / "rows.jsonl", [{"age": 3, "भाषा": "hi", "codes": [1, 2]}])
    data = CHAT_DATA | {"path": "rows.jsonl", "keep": {"age": "number", "codes": "integers"}}
    tools = [{"type": "function", "function": {"name": "f", "description": "d"}}]

    def stage_of(text):
        return model | {
            "messages": chat_of([{"type": "text", "text": text}]),
            "with": {"tools": tools},
        }

    job = chat_job(tmp_path, stage_of("{age} {भाषा} {{भाषा}} {{a b}}"), data)
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "model/tokenizer.json"))
    filled = stage_of("3 hi {भाषा} {{a b}}")["messages"]
    want = json.dumps(tools) + json.dumps(filled, ensure_ascii=False)
    assert peer.decode(examples_of(job)["c0"][0]) == want
    with pytest.raises(speechfeed.SpeechfeedError, match=r"\{codes\} in messages .* under expand"):
        examples_of(chat_job(tmp_path, stage_of("{codes}"), data))


def test_a_cut_of_what_a_text_describes_is_refused(tmp_path, speechfeed_bin):
    chat = write_clip_chats(tmp_path, 3)
    row = {"messages": chat_of(AUDIO, "a"), "audios": ["3.wav"], "clip": "3.wav", "text": "a"}
    write_rows(tmp_path / "chats.jsonl", [row])
    apart = {"messages": "chat", "clip": {"type": "audio", "aligned": False}}
    of_clip = chat | {"expand": {AUDIO: {"from": "clip", "count": "n // 160"}}}
    for value, keep, later, field in (
        ("audios", CLIP_DATA["keep"], [{"chat": chat}], "tokens"),
        ("clip", apart, [{"chat": of_clip}], "tokens"),
        ("audios", {"audios": "audio_list"}, [], "text"),
    ):
        for keep_text in (False, True):
            cut = {"chunk": {"value": value, "seconds": 0.2, "keep_text": keep_text}}
            job = write_job(
                tmp_path,
                data=CHAT_DATA | {"keep": keep},
                stages=[cut, *later],
                batch={"size": 1},
                collate=[{"name": value}, {"name": field}],
            )
            done = run_cli("plan", job, "--python", sys.executable)
            assert (done.returncode == 0) == keep_text, done.stderr
            assert keep_text or f"cuts the {value}, but not its text" in done.stderr


def test_faulty_chats_are_unreadable_and_say_why(tmp_path, speechfeed_bin):
    refusal = "{% if messages[0].content == 'no' %}{{ raise_exception('not so') }}{% endif %}"
    escape = "{% if messages[0].content == 'out' %}{{ dict.clear(messages[0]) }}{% endif %}"
    stage = write_model(tmp_path, refusal + escape + CHATML)
    stage["expand"] = {AUDIO: {"from": "features", "count": "n"}}
    write_wav(tmp_path / "a.wav", voice(0.1))
    rows = [("fine", 0), ("no", 0), ("out", 0), (AUDIO, 2), (AUDIO * 2, 0)]
    write_rows(
        tmp_path / "chats.jsonl",
        [{"messages": chat_of(text, "yes"), "audios": ["a.wav"] * n} for text, n in rows],
    )
    job = chat_job(tmp_path, stage, CLIP_DATA, [{"fbank": {"from": "audios"}}], max_errors=3)
    with pytest.raises(
        speechfeed.SpeechfeedError, match="4 of 5 utterances cannot be read"
    ) as caught:
        examples_of(job)
    for why in ("not so", "unsafe", f"1 placeholder {AUDIO}, but it has 2 values in audios"):
        assert why in str(caught.value)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"expand": {"<|none|>": {"ids": "x"}}}, "none of the tokenizer's added tokens"),
        ({"expand": {AUDIO: {"from": "audio"}}}, "write either"),
        ({"expand": {AUDIO: {"from": "audio", "count": "n / 2"}}}, "write //"),
        ({"messages": [{"role": "user", "content": {"text": None}}]}, "put a column in quotes"),
        ({"template": "model/tokenizer_config.json"}, "it has no chat_template"),
        ({"template": "broken.jinja"}, "line 2 of the template"),
        ({"template": "alone.jinja"}, "it uses eos_token, which comes from tokenizer_config.json"),
    ],
)
def test_bad_options_are_refused(tmp_path, speechfeed_bin, options, why):
    (tmp_path / "broken.jinja").write_text("\n{% for %}")
    (tmp_path / "alone.jinja").write_text("{{ eos_token }}")
    write_rows(tmp_path / "chats.jsonl", [{"messages": CHATS[0]}])
    with pytest.raises(speechfeed.SpeechfeedError, match=re.escape(why)):
        examples_of(chat_job(tmp_path, write_model(tmp_path) | options))


def write_clip_chats(folder, rows):
    """Writes chats with 0 to 2 clips, some in the answer, and returns the stage for them."""
    for tenths in (1, 2, 3):
        write_wav(folder / f"{tenths}.wav", voice(tenths / 10))
    write_rows(
        folder / "chats.jsonl",
        [
            {
                "messages": chat_of(AUDIO * (i % 3 > 0), "a" * (i % 7) + AUDIO * (i % 3 > 1)),
                "audios": [f"{1 + (i + k) % 3}.wav" for k in range(i % 3)],
            }
            for i in range(rows)
        ],
    )
    return write_model(folder) | {"expand": {AUDIO: {"from": "audios", "count": "n // 160"}}}


def test_placeholders_follow_each_epochs_lengths_after_all_stages(tmp_path, speechfeed_bin):
    stages = [
        {"chat": write_clip_chats(tmp_path, 30)},
        {"speed": {"value": "audios", "factors": [0.8, 1.25]}},
    ]
    keys = {"filter": {"max_tokens": 70}, "batch": {"pack": {"tokens": 128}}, "skip": ["c1"]}
    epochs = []
    with speechfeed.Loader(write_job(tmp_path, data=CLIP_DATA, stages=stages, **keys)) as loader:
        for _ in range(2):
            lengths = {}
            for batch in loader:
                assert batch["step_tokens"] == (batch["labels"] != -100).sum()
                places = zip(batch["token_starts"], batch["token_lengths"], strict=True)
                for row, (start, length) in enumerate(places):
                    tokens = batch["tokens"][0, start : start + length]
                    clips = batch["audios_lengths"][batch["audios_rows"] == row]
                    assert (tokens == SPECIAL.index(AUDIO)).sum() == (clips // 160).sum()
                    has_labels = (batch["labels"][0, start : start + length] != -100).any()
                    assert has_labels == (batch["keys"][row] != "c1")
                    lengths[batch["keys"][row]] = length
            epochs.append(lengths)
    assert epochs[0] != epochs[1]
    assert all(max(lengths.values()) <= 70 and 20 < len(lengths) < 30 for lengths in epochs)


def test_audio_may_not_change_between_its_features_and_its_placeholders(tmp_path, speechfeed_bin):
    stage, speed = write_clip_chats(tmp_path, 3), {"speed": {"value": "audios"}}
    stages = [{"fbank": {"from": "audios"}}, speed]
    fields = [{"name": "features"}, {"name": "tokens"}]
    job = chat_job(tmp_path, stage, CLIP_DATA, stages, collate=fields)
    with pytest.raises(speechfeed.SpeechfeedError, match="the stage speed comes too late"):
        examples_of(job)


def test_a_large_job_plans_alike_from_its_cached_token_counts(tmp_path, speechfeed_bin):
    stage = write_clip_chats(tmp_path, 4200)
    job = chat_job(tmp_path, stage, CLIP_DATA, batch={"pack": {"tokens": 512}})
    first, again = (run_cli("plan", job).stdout for _ in range(2))
    assert first == again
    assert re.search(r"hours +0\.2\d\d", first)
    assert re.search(r"packs +\d+, 99\.\d\d% full", first)


def test_inspect_shows_each_token_with_its_label_and_its_audio(tmp_path, speechfeed_bin):
    stage = write_clip_chats(tmp_path, 3)
    job = chat_job(tmp_path, stage, CLIP_DATA, batch={"pack": {"tokens": 256}}, mode="valid")
    run_cli("inspect", job, "--step", 0, "--out", tmp_path / "page.html")
    tokens = re.findall(r'<span class="(token[^"]*)"[^>]*>(.*?)</span>', page_of(tmp_path))
    assert ("token placeholder", f"{AUDIO} <b>×30 audios 0</b>") in tokens
    assert ("token loss placeholder", f"{AUDIO} <b>×10 audios 1</b>") in tokens
    assert tokens.count(("token loss", "<|im_end|>")) == tokens.count(("token", "<|im_end|>")) == 3


def page_of(folder):
    return html.unescape((folder / "page.html").read_text())
