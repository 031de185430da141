"""Programs on the real clients and on the real Pydantic AI give one right tree, in the views and in Jaeger."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from otel_bridge import model_call
from tests.instrument.model_api import scripted_api
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, one, tree
from tests.support.viewing import drawn_trees, report_rows

pytestmark = pytest.mark.real

AGENTS = Path(__file__).parent / "agents"
SONNET_USD = (1000 * 3 + 1200 * 0.3 + 80 * 15) / 1e6
TREE = """\
agent travel
  chat claude-sonnet-4-5
  forecast
  forecast
  chat claude-sonnet-4-5
"""
# Each program is followed by what Jaeger has of a model call and of a tool call, from the outermost span inwards.
CHAT = "chat claude-sonnet-4-5"
CLIENT = "anthropic.messages.create"
TOOL = "execute_tool forecast"
PROGRAMS = [
    ("plain_loop.py", "bare", [CLIENT], [TOOL]),
    ("plain_loop.py", "decorated", [CHAT, CLIENT], [TOOL]),
    ("plain_loop.py", "streamed", [CHAT, CLIENT], [TOOL]),
    ("pydantic_agent.py", "bare", [CHAT, CLIENT], [TOOL]),
    ("pydantic_agent.py", "decorated", [CHAT, CLIENT], [TOOL, TOOL]),
]
# This moves the default endpoint to a port of the test's own, and then runs the program.
WITHOUT_BACKEND = """
import runpy, sys
from otel_bridge.settings import backend
backend._DEFAULT = backend.Choice(sys.argv.pop(1), "the default")
runpy.run_path(sys.argv.pop(1))
"""


@pytest.fixture(scope="module")
def api():
    with scripted_api() as url:
        yield url


def run(*arguments, **variables):
    environment = {name: os.environ[name] for name in ("HOME", "OTELBRIDGE_HOME")} | variables
    # Pydantic AI warns of models that are to be retired. Our own messages are logged, and so still show.
    environment["PYTHONWARNINGS"] = "ignore"
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def assert_right_in_the_views(*paths):
    assert drawn_trees(*paths) == TREE
    shown = cli("show", *paths).out
    assert "> How warm is Porto?" in shown
    assert "2 model calls · 2 tool calls · 1 failed" in shown
    assert "no such city" in shown

    (totals,) = report_rows("totals", *paths)
    keys = ("rounds", "calls", "tool_calls", "input_tokens", "cache_read_tokens", "output_tokens", "cost_usd")
    assert [totals[key] for key in keys] == [1, 2, 2, 2200, 1200, 80, pytest.approx(SONNET_USD)]
    assert "$0.005" in cli("explain", *paths).out


@pytest.mark.parametrize(("program", "style"), [each[:2] for each in PROGRAMS])
def test_without_a_backend(api, program, style):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run("-c", WITHOUT_BACKEND, f"http://127.0.0.1:{closed.getsockname()[1]}", AGENTS / program, api, style)
    assert_right_in_the_views()


@pytest.mark.parametrize(("program", "style", "model_layers", "tool_layers"), PROGRAMS)
def test_in_jaeger(api, jaeger, tmp_path, program, style, model_layers, tool_layers):
    run(AGENTS / program, api, style, OTEL_EXPORTER_OTLP_ENDPOINT=jaeger.url)
    expected = ["invoke_agent travel"]
    for layers in (model_layers, tool_layers, tool_layers, model_layers):
        expected += ["  " * depth + name for depth, name in enumerate(layers, 1)]
    wait_for(lambda: len(jaeger.spans("shop")) >= len(expected), what="the whole trace")
    spans = jaeger.spans("shop")
    assert_sound(spans)
    assert tree(spans, lambda span: span.name).splitlines() == expected

    root = one(spans, "invoke_agent travel")
    if program == "plain_loop.py":
        assert root["otel_bridge.usage.input_tokens"] == 2200
        assert root["otel_bridge.usage.cost_usd"] == pytest.approx(SONNET_USD)

    # The first is what Jaeger's page downloads.
    for route in ("/api/traces", "/api/v3/traces"):
        download = tmp_path / "download.json"
        download.write_text(jaeger.get(f"{route}/{root.trace}"))
        assert_right_in_the_views(download)
        assert {(span.id, span.parent, span.name, span.failed) for span in convert(download)} == {
            (span.id, span.parent, span.name, span.failed) for span in spans
        }


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", ["anthropic", "chat completions", "responses"])
def test_set_usage_takes_what_each_client_gives(app, api, client, stream):
    import anthropic
    import openai

    messages = [{"role": "user", "content": "Hello"}]
    with model_call("gpt-4o") as call:
        if client == "anthropic":
            create = anthropic.Anthropic(base_url=api, api_key="dummy").messages.create
            response = create(model="gpt-4o", max_tokens=99, messages=messages, stream=stream)
        elif client == "responses":
            create = openai.OpenAI(base_url=api, api_key="dummy").responses.create
            response = create(model="gpt-4o", input="Hello", stream=stream)
        else:
            create = openai.OpenAI(base_url=api, api_key="dummy").chat.completions.create
            response = create(model="gpt-4o", messages=messages, stream=stream)
        for piece in response if stream else [response.usage]:
            call.set_usage(piece)

    span = one(app.spans, "chat gpt-4o")
    counts = [span[f"gen_ai.usage.{name}_tokens"] for name in ("input", "cache_read.input", "output")]
    assert (counts, span["otel_bridge.cost_usd"]) == ([1000, 200, 50], 0.00275)
    assert ("gen_ai.response.time_to_first_chunk" in span.attributes) == stream
