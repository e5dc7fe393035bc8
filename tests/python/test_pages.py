"""The pages of `inspect` and `plan --html`, in a real browser."""

import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

from conftest import dump, run_cli, voice, write_corpus, write_job, write_wav

HOSTILE = [
    "</dd></article><script>document.title = 'run'</script>",
    "<img src=picture.png onerror=\"document.title = 'run'\"><style>*{display:none}</style>",
    "\u202eمرحبا بالعالم &amp; {{.Key}} <!-- 你好",
    "w" * 3900,
]
FLAGS = ["--disable-gpu", "--disable-quic", "--autoplay-policy=no-user-gesture-required"]

# Plays each player to its end, fast, and gives its duration and the time that it reached.
PLAY = """players => Promise.all(players.map(async player => {
    const ended = new Promise((done, fail) => { player.onended = done; player.onerror = fail; });
    player.playbackRate = 4;
    await player.play();
    await ended;
    return [player.duration, player.currentTime];
}))"""
DECODE = """images => Promise.all(images.map(async image => {
    await image.decode();
    return [image.naturalWidth, image.naturalHeight];
}))"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not os.environ.get("CI"):
        pytest.importorskip("playwright")
        if not chromium:
            pytest.skip("chromium is not on PATH")
    assert chromium, "CI needs chromium on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextmanager
def opened(browser, path, **options):
    """Gives the page, and demands that it asks for nothing and breaks no rule of its policy."""
    with browser.new_context(offline=True, **options) as context:
        page, requests, messages = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        yield page
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert messages == []


def written(out, *args):
    done = run_cli(*args, out)
    assert done.returncode == 0, done.stderr
    return out


def inspect(job):
    return written(job.with_suffix(".html"), "inspect", job, "--step", 0, "--out")


@pytest.fixture
def hostile_job(tmp_path):
    lines = []
    for i, text in enumerate(HOSTILE):
        name = f"<b>&\"'{i}.wav"
        write_wav(tmp_path / name, voice(0.3, seed=i))
        lines.append(json.dumps({"key": text, "wav": name, "txt": text}) + "\n")
    (tmp_path / "<i>.list").write_text("".join(lines))
    return write_job(tmp_path, data="<i>.list", mode="valid", batch={"size": 4, "sort": "none"})


def test_pictures_decode_and_audio_plays_to_its_end(browser, tmp_path):
    write_corpus(tmp_path, [0.5, 0.8, 1.1], rate=22050)
    stages = [{"resample": {"rate": 16000}}, {"speed": {"factors": [0.9]}}, {"fbank": {"bins": 40}}]
    fields = ["features", "audio_lengths"]
    job = write_job(tmp_path, data="data.list", stages=stages, fields=fields, batch={"size": 3})
    (batch,) = dump(job, tmp_path / "dump")
    with opened(browser, inspect(job)) as page:
        assert page.locator(".utterance").all_text_contents() == batch["keys"]
        assert page.locator("img").evaluate_all(DECODE) == [list(batch["features"].shape[1:])] * 3
        durations, reached = np.array(page.locator("audio").evaluate_all(PLAY)).T
    as_the_model_gets_it = batch["audio_lengths"] / 16000
    np.testing.assert_allclose(durations[0::2], as_the_model_gets_it, atol=1e-3)
    np.testing.assert_allclose(durations[1::2], 0.9 * as_the_model_gets_it, atol=1e-3)
    np.testing.assert_allclose(reached, durations, atol=1e-3)


def test_hostile_text_stays_text(browser, hostile_job):
    with opened(browser, inspect(hostile_job)) as page:
        assert page.locator(".utterance").all_text_contents() == HOSTILE
        assert page.locator("dd.text").all_text_contents() == HOSTILE
        assert page.locator(".path").first.text_content().endswith("/<b>&\"'0.wav")
        assert page.locator(".origin").last.text_content().endswith("/<i>.list:4")
        assert page.locator("script, body style, i, bdi *, .text *").count() == 0
        assert page.title().startswith("Epoch 0, step 0, rank 0")


def test_the_policy_stops_a_script_that_got_in(browser, hostile_job):
    path = inspect(hostile_job)
    path.write_text(path.read_text().replace("<body>", "<body>" + HOSTILE[0]))
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(path.as_uri())
        assert page.locator("script").count() == 1
        assert page.title() != "run"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 340)])
def test_pages_follow_the_window(browser, hostile_job, scheme, width):
    plan = written(hostile_job.with_name("plan.html"), "plan", hostile_job, "--html")
    for path in inspect(hostile_job), plan:
        window = {"width": width, "height": 800}
        with opened(browser, path, color_scheme=scheme, viewport=window) as page:
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert (int(colour.removeprefix("rgb(").split(",")[0]) < 128) == (scheme == "dark")


def test_the_plan_draws_each_source_at_its_share(browser, tmp_path):
    write_corpus(tmp_path / "large", [0.3] * 9)
    write_corpus(tmp_path / "small", [0.3] * 3)
    job = write_job(tmp_path, data=["large", "small"], batch={"size": 12})
    with opened(browser, written(tmp_path / "plan.html", "plan", job, "--html")) as page:
        boxes = "paths => paths.map(path => path.getBoundingClientRect().height)"
        large, small = page.locator(".chart").last.locator("path").evaluate_all(boxes)
        legend = page.locator(".legend").last.locator("li").all_text_contents()
    assert small > 10
    assert legend == [f"75.0% {tmp_path}/large", f"25.0% {tmp_path}/small"]
    assert large == pytest.approx(3 * small, rel=0.02)
