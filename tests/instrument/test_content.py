"""Arguments, results and errors follow the content level, and recording them runs none of the host's code."""

import json
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from pathlib import PurePosixPath
from typing import Annotated, Literal

import pytest
from inline_snapshot import snapshot

from otel_bridge import Calls, agent, agent_round, configure, function, step, tool
from otel_bridge.instrument.snapshot import snapshot as copy_of
from otel_bridge.privacy.signatures import tidy_signature
from tests.support.spans import one

KEY = "sk-ant-" + "planted1" * 3
PASSWORD = "correct-horse"


class WeatherTools:
    """This class has a decorated method, whose `self` must not be recorded."""

    @tool
    def forecast(self, city, days=3, **options):
        if days < 0:
            raise ValueError(f"no past for {city}")
        return {"city": city, "high": 19}


def content_of(span):
    """Return the attributes that hold the user's text."""
    return {key: value for key, value in span.attributes.items() if "Porto" in str(value)}


def result_of(value, app):
    """Return what a span records of a function that returns `value`."""
    configure(content="full")
    assert function(lambda: value)() is value
    return json.loads(app.spans[-1]["otel_bridge.function.result"])


def test_each_level_records_more(app):
    seen = {}
    for level in ("none", "summary", "full"):
        configure(content=level)
        WeatherTools().forecast("Porto", unit="C")
        with pytest.raises(ValueError):
            WeatherTools().forecast("Porto", -1)
        good, bad = app.spans[-2:]
        events = [(name, sorted(details)) for name, _, details in bad.events]
        seen[level] = (content_of(good), bad.message, events)
    assert seen == snapshot(
        {
            "none": ({}, "", []),
            "summary": ({"otel_bridge.summary": 'city="Porto", unit="C"'}, "no past for Porto", []),
            "full": (
                {
                    "otel_bridge.summary": 'city="Porto", unit="C"',
                    "gen_ai.tool.call.arguments": '{"city":"Porto","unit":"C"}',
                    "gen_ai.tool.call.result": '{"city":"Porto","high":19}',
                },
                "no past for Porto",
                [("exception", ["exception.message", "exception.stacktrace", "exception.type"])],
            ),
        }
    )


def test_the_level_comes_from_the_environment_and_is_none_by_default(app, monkeypatch):
    WeatherTools().forecast("Porto")
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "summary")
    monkeypatch.setattr("otel_bridge.instrument.configuration._policy", None)
    WeatherTools().forecast("Porto")
    assert list(map(content_of, app.spans)) == [{}, {"otel_bridge.summary": 'city="Porto"'}]


def test_broken_settings_mean_no_content(app, monkeypatch, swallowed):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "everything")
    WeatherTools().forecast("Porto")
    assert content_of(app.spans[0]) == {}
    assert "OTELBRIDGE_CONTENT" in str(swallowed.pop())


def test_an_agents_text_is_a_message(app):
    configure(content="full")
    agent("guide")(lambda question: "Porto it is")("Porto?")
    (asked,) = json.loads(app.spans[0]["gen_ai.input.messages"])
    (answered,) = json.loads(app.spans[0]["gen_ai.output.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": "Porto?"}]}
    assert (answered["role"], answered["parts"][0]["content"]) == ("assistant", "Porto it is")


def test_arguments_are_recorded_as_they_were_and_a_generator_gives_its_items(app):
    @step
    def grow(items):
        for n in range(2):
            items.append(n)
            yield items

    configure(content="full")
    list(grow([]))
    (span,) = app.spans
    assert (span["otel_bridge.function.arguments"], span["otel_bridge.function.result"]) == (
        '{"items":[]}',
        "[[0],[0,1]]",
    )


def test_common_values_are_copied_as_json(app):
    @dataclass
    class Parcel:
        """This dataclass keeps one field out of its `repr`."""

        sent: date
        pin: str = field(repr=False, default="1234")

    loop = []
    loop.append(loop)
    point = namedtuple("Point", "x y")(1, 2)
    colour = Enum("Colour", {"RED": "red"}).RED
    values = [Parcel(date(2026, 1, 2)), point, colour, PurePosixPath("/a"), b"abc", {1: {2}}, loop]
    assert result_of([*values, float("nan"), 10**5000, "\ud800"], app) == snapshot(
        [
            {"sent": "2026-01-02"},
            {"x": 1, "y": 2},
            "red",
            "/a",
            "<3 bytes>",
            {"1": [2]},
            ["…[cut]"],
            "nan",
            "<int>",
            "�",
        ]
    )


def test_no_code_of_the_host_runs(app):
    touched = []

    class Lazy:
        """This proxy notes every use, as a lazy query would run on one."""

        def __repr__(self):
            touched.append("repr")

        def __getattr__(self, name):
            touched.append(name)

    stream = iter([1, 2])
    assert result_of([Lazy(), stream], app) == ["<Lazy>", "<list_iterator>"]
    default = Lazy()
    function(lambda x=default: None)()
    assert (touched, list(stream)) == ([], [1, 2])


def test_large_values_are_cut_and_say_so(app):
    configure(content="full")
    tool(lambda text: [text] * 1_000_000)("é" * 100_000)
    (span,) = app.spans
    assert span["otel_bridge.truncated"] == ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result"]
    for name in span["otel_bridge.truncated"]:
        assert len(span[name].encode()) < 60_000
        assert json.loads(span[name])


def test_an_exception_that_cannot_be_printed_still_fails_the_span(app):
    class UnprintableError(Exception):
        """This exception cannot be turned into text."""

        def __str__(self):
            raise RuntimeError

    configure(content="full")
    with pytest.raises(UnprintableError), step("x"):
        raise UnprintableError
    assert app.spans[0].failed


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_secrets_reach_no_span(level, app):
    @tool
    def login(user, password, url=PASSWORD, **more):
        raise PermissionError(f"{KEY} was refused at {url}")

    configure(content=level, mask=[r"ACME-\d+"])
    with agent_round(KEY, session=KEY, prompt=f"use {KEY} for ACME-42") as call:
        call.set_result(f"export TOKEN={PASSWORD}")
        with pytest.raises(PermissionError):
            login("ada", PASSWORD, f"https://ada:{PASSWORD}@example.com", headers={"Authorization": PASSWORD})
        agent(lambda api_key: {"secret": api_key})(PASSWORD)
        calls = Calls()
        calls.start("run", arguments={"command": f"mysql -p{PASSWORD}"})
        calls.finish("run", result=KEY, error=f"bad {KEY}")
    text = repr(app.spans)
    assert [secret for secret in (KEY, PASSWORD, "ACME-42") if secret in text] == []
    assert ('user="ada"' in text) == (level != "none")


@pytest.mark.parametrize(
    ("given", "tidy"),
    [
        ("(a: pkg.mod.A, b: int = 3) -> typing.Tuple[pkg.B, C]", "(a: A, b: int = ...) -> Tuple[B, C]"),
        ("f(a='x, y)', *, b={'k': (1, 2)}, **rest)", "(a = ..., *, b = ..., **rest)"),
        ("(token: str = 'abc', c=<f.<locals>.C object at 0x1>)", "(token, c = ...)"),
        ("(a: list[typing.Annotated[dict[K, V], F(x=[1, 2]), 'y]']]) -> Annotated[B, 1]", "(a: list[dict[K, V]]) -> B"),
        ("", "()"),
    ],
)
def test_a_signature_loses_its_defaults_and_modules(given, tidy):
    assert tidy_signature(given) == tidy


def test_the_metadata_of_an_annotation_stays_behind(app):
    @tool
    def ask(city: Annotated[str, "as in Porto"], unit: Literal["C", "F"]): ...

    ask("x", "C")
    assert one(app.spans, "execute_tool ask")["otel_bridge.function.signature"] == snapshot(
        "(city: str, unit: Literal['C', 'F'])"
    )


class UnmeasurableText(str):
    """This string fails when it is measured."""

    def __len__(self):
        raise RuntimeError("not now")


class UnreadableEnum(Enum):
    """This enum fails when its value is read."""

    ONE = 1

    @property
    def value(self):
        raise RuntimeError("not now")


def test_a_generator_may_yield_what_cannot_be_copied(app):
    configure(content="full")
    items = [UnmeasurableText("a"), UnreadableEnum.ONE, "plain"]

    @tool
    def produce():
        yield from items

    assert list(produce()) == items
    assert json.loads(app.spans[0]["gen_ai.tool.call.result"]) == ["<UnmeasurableText>", "<UnreadableEnum>", "plain"]


def test_a_mapping_that_was_copied_only_in_part_says_so():
    _, mapping = copy_of([[0] * 9990, dict.fromkeys(map(str, range(100)))])
    assert len(mapping) < 100
    assert list(mapping)[-1] == "…[cut]"


def test_a_generator_records_its_first_thousand_items_and_marks_the_rest(app):
    @step
    def count():
        yield from range(1500)

    configure(content="full")
    assert list(count()) == list(range(1500))
    assert json.loads(app.spans[0]["otel_bridge.function.result"]) == [*range(1000), "…[cut]"]
