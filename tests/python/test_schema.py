"""The schema that `speechfeed schema` prints agrees with the parser."""

import json
import re

import jsonschema
import pytest
import yaml

from conftest import ROOT, run_cli, write_corpus, write_job

CASES = sorted((ROOT.parent / "shared" / "conformance" / "cases").glob("*/job.yaml"))
NATIVE = {"data": "data.list", "batch": {"size": 1}}


@pytest.fixture(scope="module")
def problems(speechfeed_bin):
    schema = json.loads(run_cli("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    return lambda job: [f"{e.json_path}: {e.message}" for e in validator.iter_errors(job)]


def documented_jobs():
    """Yields the jobs, and the parts of jobs, in the pages' YAML blocks."""
    keys = re.compile(r"^(data|recipe|stages|batch|filter|text|collate|mix|skip):", re.M)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for i, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
            names = keys.findall(block)
            if not names or page.name == "deploy.md":
                continue
            # A block that repeats a key lists alternatives.
            parts = [block] if len(set(names)) == len(names) else re.split(r"\n(?=\w)", block)
            for job in map(yaml.safe_load, parts):
                yield pytest.param(job if "recipe" in job else NATIVE | job, id=f"{page.name}-{i}")


@pytest.mark.parametrize("job", list(documented_jobs()))
def test_the_jobs_of_the_docs(problems, job):
    assert problems(job) == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/**/*.yaml")), ids=lambda p: p.name)
def test_the_examples(problems, path):
    assert problems(yaml.safe_load(path.read_text())) == []


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_conformance_cases_and_their_native_jobs(problems, path):
    job = yaml.safe_load(path.read_text())
    assert problems(job) == []
    assert problems(yaml.safe_load(run_cli("explain", path).stdout)) == []
    if isinstance(job.get("config"), str):
        job["config"] = yaml.safe_load((path.parent / job["config"]).read_text())
    config = job.get("config") or {}
    if isinstance(name := config.get("preprocess_config"), str) and name:
        config["preprocess_config"] = yaml.safe_load((path.parent / name).read_text())
    assert problems(job) == []


GOOD = """
stages: spec_aug
stages: [fbank, {spec_aug: }, {speed: {factors: "1.1", when: audio}}]
stages: {fbank: {bins: " 80 ", dither: 1e-3, use_log: "Yes", snip_edges: 0}}
stages: [{noise: {data: [musan, {path: more, format: folder}], snr: 5}}]
data: [2024, {path: a, columns: {text: none}, keep: age}, {path: k, format: kaldi, use: wav.scp}]
{channel: mix, seed: "1_000", cycle: 1e1, filter: {max_seconds: .inf}, mode: , skip: [a, 7]}
{channel: [0, "1"], text: {table: {symbols: [a, 1], first: b}, normalize: trim}}
{recipe: wenet-ssl, data: a, config: {encoder: any, dataset_conf: {batch_conf: {batch_size: "2"}}}}
{recipe: paddlespeech-batch, data: a, mode: align, config: {batch_size: 2, sortagrad: true}}
{recipe: tacotron2, data: a}
"""
BAD = """
stage: [fbank]
stages: [fbanks]
stages: [cmvn]
stages: [fbank, null]
stages: [{fbank: , bins: 80}]
stages: [{fbank: {bin: 80}}]
stages: [{fbank: 80}]
stages: [{noise: {snr: 5}}]
data:
data: {format: kaldi}
data: {path: a, use: wav.scp}
data: {path: a, format: nemo, use: wav.scp}
data: {path: a, format: caldi}
batch:
batch: {size: 1.5}
batch: {max_frames: -1}
channel: left
mode: align
text: {table: [a], when: text}
config: a.yaml
{recipe: wenet, data: a}
{recipe: tacotron2}
{recipe: tacotron2, data: a, batch: {size: 1}}
{recipe: tacotron2, data: a, mode: test}
{recipe: tacotron2, data: a, config: {batch_size: 1}}
{recipe: wav2vec2, data: a}
{recipe: paddlespeech-batch, data: a, config: {batch_size: 1, preprocess_config: {process: {F: 1}}}}
"""


@pytest.mark.parametrize(
    ("line", "good"),
    [(line, text is GOOD) for text in (GOOD, BAD) for line in text.strip().splitlines()],
)
def test_spellings_and_mistakes(problems, tmp_path, line, good):
    job = yaml.safe_load(line)
    job = job if "recipe" in job else NATIVE | job
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    done = run_cli("explain", tmp_path / "job.yaml")
    assert (done.returncode == 0, not problems(job)) == (good, good), (done.stderr, problems(job))


def placer(chapter, heading):
    """Returns a function that puts keys where the reference's section says that they belong."""
    name = re.search(r"`(.*)`", heading)[1] if "`" in heading else None
    if chapter == "Top level":
        needed = {"batch": {"size": 1}, "collate": {"name": "audio"}}.get(name, {})
        return lambda keys: NATIVE | ({name: needed | keys} if name else keys)
    if chapter == "`data`":
        entry = {"path": "a"} | ({"format": name} if heading != chapter else {})
        return lambda keys: NATIVE | {"data": entry | keys}
    if chapter == "Stages":
        needed = {"add": {"from": "other"}, "activity": {"from": "turns"}}.get(name, {})
        return lambda keys: NATIVE | {"stages": {name or "fbank": needed | keys}}
    if chapter == "Recipes":
        needed = {"batch_size": 1} if name.startswith("paddlespeech") else {}
        return lambda keys: {"recipe": name, "data": "a", "config": needed | keys}
    return lambda keys: {
        "recipe": "paddlespeech-batch",
        "data": "a",
        "config": {"batch_size": 1, "preprocess_config": {"process": {"type": name} | keys}},
    }


def reference_sections():
    """Yields each section with its keys that are the first of their type in the chapter."""
    chapter, seen = None, set()
    for section in re.split(r"^(?=##)", (ROOT / "docs/reference.md").read_text(), flags=re.M)[1:]:
        level, heading = section.splitlines()[0].split(" ", 1)
        chapter = heading if level == "##" else chapter
        rows, firsts = re.findall(r"^\| `(.*?)` \| (.*?) \|", section, re.M), []
        for name, kind in rows:
            if (chapter, kind) not in seen:
                seen.add((chapter, kind))
                firsts.append((name, kind))
        if rows and heading != "Recipes":
            yield pytest.param(placer(chapter, heading), firsts, id=heading)


@pytest.mark.parametrize(("place", "rows"), list(reference_sections()))
def test_both_refuse_the_same_values_of_every_type(problems, tmp_path, place, rows):
    """Other complaints, such as of a missing key or file, are not compared."""
    write_corpus(tmp_path, [0.1])
    for name, kind in [*rows, ("no_such_key", "text")]:
        if not re.match(r"(list of )?(text|integer|number|boolean|`)", kind):
            continue
        probes = {"text": [{"a": 1}], "number": ["bogus", "1.5"], "integer": [1.5, "7"]}
        for value in probes.get(kind, [*re.findall(r"`(.*?)`", kind), "bogus", 1]):
            keys = value
            for part in reversed(name.replace("[]", "").split(".")):
                keys = {part: keys}
            job = place(keys)
            # Fields are checked against the data.
            command = "plan" if name == "take" else "explain"
            said = run_cli(command, write_job(tmp_path, **job)).stderr
            parser = bool(re.search(r": (expected |unknown key|unknown value)", said))
            schema = [p for p in problems(job) if "is a required property" not in p]
            assert parser == bool(schema), (job, said, schema)
