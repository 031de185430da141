"""Every registered source keeps these promises. A new source joins by giving samples, as `samples.py` describes."""

import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from otel_bridge.assembly.assembler import Options
from otel_bridge.extension.jobs import CLOSE, EndOfInput
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.inputs import open_inputs
from otel_bridge.reading.planning import plan
from otel_bridge.sources import registry
from tests import toy_agent
from tests.contract.samples import append, samples_of
from tests.support.live import Installed, Stepped
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id

DAY = 86_400
BEFORE_ANY_TIMEOUT = 1
CAUSES = ("otel_bridge.tool.result_bytes", "otel_bridge.tool.same_results", "otel_bridge.cache.lost_tokens")
TEXT_FILES = (".json", ".jsonl", ".sse")
DATABASE = ".db"
# A run of digits alone is a time in nanoseconds.
HEX_ID = r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?!\d+\b)[0-9a-f]{16,})\b"

with toy_agent.registered():
    CASES = [(name, sample) for name in registry.MODULES for sample in samples_of(name)]
    LIVE_CASES = [(name, sample) for name, sample in CASES if registry.find_live(name)]

every_sample = pytest.mark.parametrize(
    "sample", [pytest.param(sample, id=f"{name}:{sample.name}") for name, sample in CASES]
)
every_live_sample = pytest.mark.parametrize(
    ("agent", "sample"), [pytest.param(name, sample, id=f"{name}:{sample.name}") for name, sample in LIVE_CASES]
)


@pytest.fixture(autouse=True)
def with_the_toy_agent():
    with toy_agent.registered():
        yield


def assemble(*folders, end_of_input=CLOSE):
    """Return the spans as the jobs give them out. `import` would hide a span id that comes twice."""
    reading = Reading(Options(Level.FULL, prices=False), ContentPolicy(Level.FULL), end_of_input)
    with open_inputs([str(folder) for folder in folders]) as inputs:
        jobs = plan(inputs.files).jobs
        return [span for job in jobs for batch in reading.batches(job) for span in batch.spans]


def assert_whole_trees(spans):
    ids = [(span.trace_id, span.span_id) for span in spans]
    assert len(ids) == len(set(ids))
    assert {(span.trace_id, span.parent_id) for span in spans if span.parent_id} <= set(ids)


def text_files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in TEXT_FILES)


def copy_with_other_ids(folder, target, new_ids):
    """Copy a folder. In its names and its files, replace these ids, and reverse the digits of each id in hex."""

    def new_id(match):
        digits = reversed(match[0].replace("-", ""))
        return new_ids.get(match[0]) or "".join("-" if each == "-" else next(digits) for each in match[0])

    pattern = re.compile("|".join([*map(re.escape, sorted(new_ids, key=len, reverse=True)), HEX_ID]))
    for path in filter(Path.is_file, folder.rglob("*")):
        name = pattern.sub(new_id, str(path.relative_to(folder)))
        if path.suffix == DATABASE:
            copy_database(path, target / name, lambda sql: pattern.sub(new_id, sql))
        else:
            append(target / name, pattern.sub(new_id, path.read_text()).encode())
    return target


def copy_database(path, target, change):
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(target)) as copy:
        copy.executescript(change("\n".join(original.iterdump())))


def damaged(path, data, random):
    """Cut a file. Nothing is left of a document or a database that is cut, so those are often spared."""
    start, end = sorted(random.choices(range(len(data) + 1), k=2))
    forms = [data[:end], data[start:], data[start:end]]
    if path.suffix == DATABASE:
        forms.append(data[:start] + bytes(min(100, len(data) - start)) + data[start + 100 :])
    if path.suffix == DATABASE or data.startswith(b"{\n"):
        forms += [data] * len(forms)
    return random.choice(forms)


def test_every_source_has_samples():
    assert {name for name, _ in CASES} == set(registry.MODULES)


@every_sample
def test_no_parent_is_missing_and_no_span_comes_twice(tmp_path, sample):
    folder = sample.write_whole(tmp_path)
    spans = assemble(folder)
    assert len(spans) > 1
    assert_whole_trees(spans)
    assert_sound(convert(folder))


@every_sample
def test_a_span_that_is_given_out_early_never_changes(tmp_path, sample):
    """Each reading starts from nothing, as an import after a restart does, and holds open work back."""
    whole = {span.span_id: span for span in assemble(sample.write_whole(tmp_path / "whole"))}
    growing = tmp_path / "growing"
    growing.mkdir()
    early = []
    for step in sample.play(growing):
        if step.payload is None:
            early += assemble(growing, end_of_input=EndOfInput(step.time_ns or BEFORE_ANY_TIMEOUT))

    assert early
    for span in early:
        assert span == whole.get(span.span_id)


@every_sample
def test_text_leaves_at_full_and_not_at_none(tmp_path, sample):
    folder = sample.write_whole(tmp_path)
    at_full = cli("import", folder, "--output", "-", "--content", "full").out
    at_none = cli("import", folder, "--output", "-").out
    assert sample.texts
    assert [text for text in sample.texts if text not in at_full] == []
    assert [text for text in sample.texts if text in at_none] == []


@every_sample
def test_the_content_level_changes_no_id_time_or_outcome(tmp_path, sample):
    def labels(span):
        return span.outcome, [span.get(name) for name in CAUSES]

    def outline(level):
        spans = convert(tmp_path, "--content", level)
        return {span.id: (span.trace, span.parent, span.name, span.start, span.end, labels(span)) for span in spans}

    sample.write_whole(tmp_path)
    assert outline("none") == outline("summary") == outline("full") != {}


@every_sample
def test_truncated_input_gives_whole_trees(tmp_path, sample):
    folder = sample.write_whole(tmp_path)
    originals = {path: path.read_bytes() for path in [*text_files_in(folder), *folder.rglob(f"*{DATABASE}")]}
    random = Random(0)
    count = 0
    for _ in range(20):
        for path, data in originals.items():
            path.write_bytes(damaged(path, data, random))
        spans = assemble(folder)
        assert_whole_trees(spans)
        count += len(spans)
    assert count


@every_sample
def test_a_second_copy_of_the_input_adds_nothing(tmp_path, sample):
    original = sample.write_whole(tmp_path / "original")
    copy = shutil.copytree(original, tmp_path / "copy")
    assert by_id(convert(original, copy)) == by_id(convert(original))


@every_sample
def test_a_file_that_was_written_twice_adds_no_span_and_no_token(tmp_path, sample):
    def tokens_by_id(spans):
        return {span.id: span.get("gen_ai.usage.input_tokens") for span in spans}

    folder = sample.write_whole(tmp_path)
    once = tokens_by_id(convert(folder))
    for path in text_files_in(folder):
        path.write_bytes(path.read_bytes() * 2)
    spans = convert(folder)
    assert_sound(spans)
    assert tokens_by_id(spans) == once


@every_sample
def test_nothing_is_lost_when_two_sessions_use_the_same_call_ids(tmp_path, sample):
    original = sample.write_whole(tmp_path / "original")
    spans = convert(original)

    def values_of(*names):
        return sorted({span[name] for span in spans for name in names if span.get(name)})

    def count_by_name(some):
        # A model call that is inferred from a session's totals goes by its time, which both copies share.
        return Counter(span.name for span in some if span.kind != "model" or span.get("gen_ai.response.id"))

    numbered = {call_id: f"call_{number}" for number, call_id in enumerate(values_of("gen_ai.tool.call.id"))}
    own_ids = values_of("gen_ai.conversation.id", "gen_ai.response.id")
    own_ids += [each for each in values_of("otel_bridge.agent.id") if each.startswith("ses_")]  # They are sessions.
    first = copy_with_other_ids(original, tmp_path / "first", numbered | {each: f"{each}x" for each in own_ids})
    second = copy_with_other_ids(first, tmp_path / "second", {f"{each}x": f"{each}y" for each in own_ids})

    together = convert(first, second)
    assert_sound(together)
    assert count_by_name(together) == count_by_name(spans * 2)


@every_live_sample
@pytest.mark.parametrize(("level", "steps_between_restarts"), [("none", 3), ("summary", 7), ("full", 1000)])
def test_live_tracing_gives_what_import_gives(home, tmp_path, sink, agent, sample, level, steps_between_restarts):
    def facts(span):
        start = span.start if span["otel_bridge.timing"] == "measured" else None
        names = (
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.output_tokens",
            "error.type",
            "otel_bridge.summary",
            *CAUSES,
        )
        return (span.name, span.trace, span.parent, span.outcome, start, [span.get(name) for name in names])

    with Stepped(Installed(home, "--endpoint", sink.url, "--content", level, agent=agent)) as worker:
        for count, step in enumerate(sample.play(tmp_path), 1):
            if step.payload is not None:
                worker.hook(step.payload, step.time_ns)
            worker.step()
            if count % steps_between_restarts == 0:
                worker.stop()
        worker.step()
        worker.deliver(2 * DAY)

    paths = [tmp_path, sample.hook_log] if sample.hook_log else [tmp_path]
    imported = convert(*paths, "--content", level)
    assert_sound(sink.spans)
    assert {span.id: facts(span) for span in sink.spans} == {span.id: facts(span) for span in imported}


@every_live_sample
def test_a_shared_hook_beside_the_users_own_changes_no_span(home, tmp_path, sink, agent, sample):
    def traced(folder, *hooks):
        shutil.rmtree(home / "bridge", ignore_errors=True)
        before = len(sink.spans)
        with Stepped(Installed(home, "--endpoint", sink.url, agent=agent)) as worker:
            for step in sample.play(tmp_path / folder):
                for fields in hooks if step.payload is not None else ():
                    worker.hook(step.payload, step.time_ns, **fields)
                worker.step()
            worker.step()
            worker.deliver(2 * DAY)
        return [(span.id, span.start, span.attributes, span.events) for span in sink.spans[before:]]

    alone = traced("alone", {})
    assert alone
    assert traced("both", {}, {"shared": 1}) == alone
