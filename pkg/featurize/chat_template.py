"""Renders chats for the stage `chat` as transformers' `apply_chat_template` does.

The stage also needs to know which parts of the text are an assistant's turns, and which came from
columns. So a chat is rendered again with marks: the template's loops write one whenever they
move to another message, and a column's text lies between two. Marks count only if the text is the
same without them. They are lone surrogates, which no valid text holds.
"""

import functools
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils
import jinja2.visitor
from jinja2 import nodes

# A template comes from a model's hub page, and older versions let it out of the sandbox.
if tuple(map(int, re.findall(r"\d+", jinja2.__version__)[:3])) < (3, 1, 6):
    raise ImportError(f"Jinja2 {jinja2.__version__} is too old: pip install 'jinja2>=3.1.6'")

Message = dict[str, Any]
Span = tuple[int, int]

OWNER, OPEN, CLOSE = "\ud800", "\ud801", "\ud802"
NOBODY = -1
OWNER_MARK = re.compile(f"{OWNER}(-?[0-9]+);")
COLUMN_MARKS = re.compile(f"[{OPEN}{CLOSE}]")
MARKED_COLUMN = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
# Spaces at a column's ends stay outside the marks, where a template can trim them.
WHOLE_TEXT = re.compile(r"\S(?:.*\S)?", re.DOTALL)
IN_BRACES = re.compile(r"\{\{([^{}]+)\}\}|\{([^{}]+)\}")


class Unreadable(Exception):
    """The fault of one row."""


class Turn(NamedTuple):
    """What the template writes for an assistant's message, behind the generation prompt."""

    start: int
    content_end: int
    """The end of the message's own text, or an earlier place if that cannot be found."""
    end: int


def render(
    *columns: Any,
    names: list[str],
    messages: list[Message],
    template: str,
    variables: dict[str, Any],
    date: str,
    add_generation_prompt: bool,
    guarded: list[str],
) -> str:
    """Return a line of byte offsets, and then the chat's text.

    The line has three offsets for each `Turn`, a semicolon, and two for each stretch in which
    none of the `guarded` tokens may be found. Without `messages`, the one column is the chat.
    """
    texts = dict(zip(names, columns, strict=True)) if messages else {}
    # A job does not keep the order of a message's own keys, so they get the usual one.
    messages = [{"role": message["role"]} | message for message in messages or ()]
    chat = fill(messages, texts) if messages else columns[0]
    renderer = Renderer(compile_template(template, date), variables)
    text = renderer.plain(chat, add_generation_prompt)
    turns = find_turns(renderer, chat, text, add_generation_prompt, token_pattern(tuple(guarded)))
    stretches: list[Span] = []
    if messages and texts:
        stretches = find_columns(renderer, messages, texts, text, add_generation_prompt, guarded)
    return f"{byte_offsets(text, turns)};{byte_offsets(text, stretches)}\n{text}"


def fill(value: Any, texts: dict[str, str]) -> Any:
    """Return `value` with a column's text for each `{name}` in its strings."""
    if isinstance(value, str):
        return IN_BRACES.sub(
            lambda m: m[0][1:-1] if is_name(m[1]) else texts.get(m[2], m[0]), value
        )
    if isinstance(value, list):
        return [fill(item, texts) for item in value]
    if isinstance(value, dict):
        return {key: fill(item, texts) for key, item in value.items()}
    return value


def is_name(word: str | None) -> bool:
    """Return whether the stage would take a word in single braces for a column's name."""
    spelled = (word or "").translate(str.maketrans("_.-", "a00"))
    kinds = "".join(unicodedata.category(character)[0] for character in spelled)
    return re.fullmatch("L[LMN]*", kinds) is not None


def byte_offsets(text: str, spans: Sequence[tuple[int, ...]]) -> str:
    """Spell the places of `spans`, which must not descend, in bytes of UTF-8."""
    offsets, done, size = [], 0, 0
    for place in (place for span in spans for place in span):
        size += len(text[done:place].encode())
        done = place
        offsets.append(str(size))
    return " ".join(offsets)


# The template.


class GenerationTag(jinja2.ext.Extension):
    """Renders `{% generation %}` blocks, which some templates have for transformers' own masks."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class Namespace(jinja2.utils.Namespace):
    """Refuses the names by which a template could make it pass for another kind of object."""

    def __init__(self, /, *args: Any, **named: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **named).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"a namespace may not hold {name!r}")
        super().__setitem__(name, value)


class Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    """Also hides the methods of `dict` itself, through which a template could change any dict."""

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        is_hidden = isinstance(obj, type) and attr != "fromkeys"
        return not is_hidden and super().is_safe_attribute(obj, attr, value)


class Owners:
    """Tells, as a template's loops run, which message the text that follows is written for."""

    def __init__(self, chat: list[Message]) -> None:
        self._numbers = {id(message): number for number, message in enumerate(chat)}
        self._loops: list[tuple[int, int]] = []  # Each open loop over messages, and its message.

    def move(self, loop: int, item: Any = None) -> str:
        """Return the mark for a loop that takes its next item or, without one, ends."""
        was_open = bool(self._loops) and self._loops[-1][0] == loop
        if was_open:
            self._loops.pop()
        if id(item) in self._numbers:
            self._loops.append((loop, self._numbers[id(item)]))
        elif not was_open:
            return ""
        return f"{OWNER}{self._loops[-1][1] if self._loops else NOBODY};"


class LoopMarker(jinja2.visitor.NodeTransformer):
    """Has each loop of a template report to `Owners`."""

    def __init__(self) -> None:
        self._loops = 0

    def visit_For(self, loop: nodes.For) -> list[nodes.Node]:
        self.generic_visit(loop)
        if not isinstance(loop.target, nodes.Name):
            return [loop]
        self._loops += 1
        loop.body.insert(0, self._move(nodes.Name(loop.target.name, "load")))
        return [loop, self._move()]

    def _move(self, *item: nodes.Expr) -> nodes.Node:
        owners, loop = nodes.Name("speechfeed_owners", "load"), nodes.Const(self._loops)
        move = nodes.Filter(owners, "speechfeed_move", [loop, *item], [], None, None)
        return nodes.Output([move]).set_lineno(1)


class Compiled(NamedTuple):
    plain: jinja2.Template
    marking: jinja2.Template


@functools.cache
def compile_template(source: str, date: str) -> Compiled:
    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def tojson(
        value: Any,
        ensure_ascii: bool = False,
        indent: Any = None,
        separators: Any = None,
        sort_keys: bool = False,
    ) -> str:
        layout = {"indent": indent, "separators": separators}
        return json.dumps(value, ensure_ascii=ensure_ascii, sort_keys=sort_keys, **layout)

    sandbox = Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    sandbox.filters.update(tojson=tojson, speechfeed_move=Owners.move)
    sandbox.globals.update(raise_exception=raise_exception, namespace=Namespace)
    sandbox.globals["strftime_now"] = datetime.fromisoformat(date).strftime
    try:
        marking = LoopMarker().visit(sandbox.parse(source)).set_environment(sandbox)
        return Compiled(sandbox.from_string(source), sandbox.from_string(marking))
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None


class Renderer(NamedTuple):
    compiled: Compiled
    variables: dict[str, Any]

    def plain(self, chat: list[Message], prompt: bool) -> str:
        try:
            text = self._render(self.compiled.plain, chat, prompt)
            text.encode()
        except UnicodeEncodeError:
            raise Unreadable("its chat holds half of a surrogate pair, which is no text") from None
        except Exception as error:
            raise Unreadable(f"the chat template refuses it: {error}") from None
        return text

    def marked(self, chat: list[Message], prompt: bool, *, owners: bool = True) -> str:
        """Return the text with its marks, or "" if the template raises."""
        template = self.compiled.marking if owners else self.compiled.plain
        try:
            return self._render(template, chat, prompt, speechfeed_owners=Owners(chat))
        except Exception:
            return ""

    def _render(
        self, template: jinja2.Template, chat: list[Message], prompt: bool, **more: Any
    ) -> str:
        variables = {"tools": None, "documents": None, **self.variables, **more}
        return template.render(variables, messages=chat, add_generation_prompt=prompt)


# The assistant's turns.


def find_turns(
    renderer: Renderer, chat: list[Message], text: str, prompt: bool, special: re.Pattern[str]
) -> list[Turn]:
    answers = {number for number, message in enumerate(chat) if message["role"] == "assistant"}
    if not answers:
        return []
    marked = renderer.marked(chat, prompt)
    spans = [
        (number, start, end)
        for number, start, end in owned_spans(marked)
        if number in answers and text[start:end].strip()
    ]
    if OWNER_MARK.sub("", marked) != text or {number for number, _, _ in spans} != answers:
        return [turn_by_prefixes(renderer, chat, text, number) for number in sorted(answers)]
    # The prompt may depend on who spoke last. Finding it for each turn would take quadratic time.
    prompts: dict[str | None, str] = {}
    closer: str | None = None
    turns: list[Turn] = []
    for number, start, end in spans:
        speaker = str(chat[number - 1]["role"]) if number else None
        if speaker not in prompts:
            prompts[speaker] = generation_prompt(renderer, chat[:number])
        written, asking = text[start:end], prompts[speaker].lstrip()
        # The prompt may first close the turn before, which the loop does in that turn's round.
        rests = (asking[k:] for k in range(len(asking) + 1) if text.endswith(asking[:k], 0, start))
        behind = start + max(end_of_prompt(written, rest) for rest in rests)
        turn = turn_of(text, max(behind, turns[-1].end if turns else 0), end, chat[number])
        if not special.search(text, turn.content_end, end):
            if closer is None:
                closer = closing_text(renderer, chat[: number + 1], written, special)
            if text.startswith(closer, end):
                turn = turn._replace(end=end + len(closer))
        turns.append(turn)
    return turns


def closing_text(
    renderer: Renderer, chat: list[Message], written: str, special: re.Pattern[str]
) -> str:
    """Return what ends a chat's last turn behind the loops, through its first special token."""
    silent, asking = (OWNER_MARK.split(renderer.marked(chat, ask))[-1] for ask in (False, True))
    token = special.search(silent)
    # Some templates write the prompt there whether it is asked for or not.
    is_prompt = silent == asking and written.lstrip().startswith(silent.strip())
    return silent[: token.end()] if token and not is_prompt else ""


def owned_spans(marked: str) -> Iterator[tuple[int, int, int]]:
    """Yield each message's number with a span of the unmarked text that is written for it."""
    parts = OWNER_MARK.split(marked)
    owner, start, end = NOBODY, 0, len(parts[0])
    for number, written in zip(map(int, parts[1::2]), parts[2::2], strict=True):
        if written and number != owner:
            yield owner, start, end
            owner, start = number, end
        end += len(written)
    yield owner, start, end


def generation_prompt(renderer: Renderer, earlier: list[Message]) -> str:
    """Return what the template writes behind these messages to ask for an answer."""
    earlier = earlier or [{"role": "user", "content": ""}]
    asking = renderer.marked(earlier, True)
    behind_loops = OWNER_MARK.split(asking)[-1]
    if OWNER in asking and behind_loops.strip():
        return behind_loops
    # Some templates write it within their loop.
    asking, silent = OWNER_MARK.sub("", asking), OWNER_MARK.sub("", renderer.marked(earlier, False))
    return asking[shared_length(asking, silent) :]


def end_of_prompt(written: str, prompt: str) -> int:
    """Return where the generation prompt ends in what is written for a turn."""
    prompt = prompt.lstrip()
    if prompt and prompt in written:
        return written.index(prompt) + len(prompt)
    # The prompt may go on where the turn does not, as with an opening <think>. What they share
    # then counts up to its last whole word or tag.
    spaces = len(written) - len(written.lstrip())
    shared = re.match(r".*[\s>\]:]", prompt[: shared_length(written[spaces:], prompt)], re.DOTALL)
    return spaces + shared.end() if shared else 0


def turn_by_prefixes(renderer: Renderer, chat: list[Message], text: str, number: int) -> Turn:
    """Find a turn under a template that does not loop over the messages themselves."""
    before = renderer.marked(chat[:number], True, owners=False)
    through = renderer.marked(chat[: number + 1], False, owners=False)
    if not (through and text.startswith(through) and (before or number == 0)):
        raise Unreadable(
            f"the chat template does not show where message {number + 1} starts and ends: "
            "have it write each message in one round of {% for message in messages %}"
        )
    shared = shared_length(before, through)
    return turn_of(text, shared, len(through), chat[number])


def shared_length(one: str, other: str) -> int:
    """Return how many characters the two start with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def turn_of(text: str, start: int, end: int, message: Message) -> Turn:
    content = message.get("content")
    content = content.strip() if isinstance(content, str) else ""
    found = text.find(content, start, end)
    return Turn(start, found + len(content) if found >= 0 else start, end)


# The columns.


def find_columns(
    renderer: Renderer,
    messages: list[Message],
    texts: dict[str, str],
    text: str,
    prompt: bool,
    guarded: list[str],
) -> list[Span]:
    """Return where the columns lie in `text` or, if the template reworks them, their tokens."""
    wholes = {column.strip() for column in texts.values()}
    for whole in (True, False):
        pattern = WHOLE_TEXT if whole else token_pattern(tuple(guarded))
        wrapped = {name: pattern.sub(rf"{OPEN}\g<0>{CLOSE}", part) for name, part in texts.items()}
        marked = renderer.marked(fill(messages, wrapped), prompt, owners=False)
        matches = list(MARKED_COLUMN.finditer(marked))
        is_sound = COLUMN_MARKS.sub("", marked) == text == MARKED_COLUMN.sub(r"\1", marked)
        if is_sound and (not whole or all(match[1] in wholes for match in matches)):
            return [(m.start() - 2 * k, m.end() - 2 * k - 2) for k, m in enumerate(matches)]
    raise Unreadable("a column spells a special token, and the chat template takes it for one")


@functools.cache
def token_pattern(tokens: tuple[str, ...]) -> re.Pattern[str]:
    """Match any of the tokens. A template may change the case of letters."""
    longest_first = sorted(tokens, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)", re.IGNORECASE)
