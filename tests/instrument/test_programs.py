"""These tests run whole programs, because a process can set its provider only once."""

import os
import re
import subprocess
import sys

import pytest
from inline_snapshot import snapshot

import otel_bridge
from otel_bridge.model.errors import BridgeError
from tests.support.places import ROOT
from tests.support.running import wait_for
from tests.support.spans import assert_sound, one, tree

EXAMPLE = ROOT / "examples" / "plain_agent.py"


def run(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_importing_the_package_imports_nothing_else():
    code = """
import sys
before = set(sys.modules)
import otel_bridge
print(set(sys.modules) - before)
"""
    assert run("-c", code).stdout == "{'otel_bridge'}\n"


def test_without_a_provider_neither_the_sdk_nor_the_settings_are_loaded(home, project):
    code = """
import sys, otel_bridge
assert otel_bridge.tool(len)("ab") == 2
print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "otel_bridge.settings", "sqlite3"))])
"""
    assert run("-c", code).stdout == "[]\n"
    assert list(home.rglob("*")) == [project]


def test_the_stub_names_what_the_package_has():
    stub = {}
    exec((ROOT / "otel_bridge" / "__init__.pyi").read_text(), stub)
    assert {name: stub[name] for name in stub["__all__"]} == {n: getattr(otel_bridge, n) for n in otel_bridge.__all__}


def test_all_spans_arrive_by_the_exit_even_of_functions_decorated_before_configure(sink):
    code = """
import sys, otel_bridge
from otel_bridge.entities import Subscriber
count = otel_bridge.tool(len)
calls = otel_bridge.Calls()
subscriber = Subscriber()
count("untraced")
assert otel_bridge.configure("shop", endpoint=sys.argv[1]) is otel_bridge.configure()
count("traced")
calls.start("never_ends")
subscriber.feed({"id": "a", "type": "held.start", "timestamp": "2099-01-01T00:00:00Z"})
"""
    assert run("-c", code, sink.url).stderr == ""
    assert tree(sink.spans) == "execute_tool len\nexecute_tool never_ends [unfinished]\nstep held [unfinished]\n"
    assert {span.resource["service.name"] for span in sink.spans} == {"shop"}


def test_a_forked_child_leaves_open_calls_to_its_parent(sink):
    code = """
import os, sys, otel_bridge
from otel_bridge.entities import Subscriber
otel_bridge.configure(endpoint=sys.argv[1])
calls = otel_bridge.Calls()
subscriber = Subscriber()
calls.start("open")
subscriber.feed({"id": "a", "type": "held.start", "timestamp": "2099-01-01T00:00:00Z"})
if os.fork():
    os.wait()
else:
    otel_bridge.tool(len)("")
"""
    run("-c", code, sink.url)
    assert sorted(span.name for span in sink.spans) == ["execute_tool len", "execute_tool open", "step held"]


def test_configure_keeps_an_existing_provider_and_says_so(app, sink, caplog):
    assert otel_bridge.configure("other", endpoint=sink.url) is app.provider
    otel_bridge.tool(len)("")
    assert (len(app.spans), sink.requests) == (1, [])
    assert "kept the existing TracerProvider" in caplog.text


def test_configure_names_a_wrong_setting(app):
    with pytest.raises(BridgeError, match="content"):
        otel_bridge.configure(content="everything")


def check_the_example(spans):
    assert_sound(spans)
    assert tree(spans) == snapshot("""\
invoke_agent travel
  step plan
    chat claude-sonnet-4-5
  execute_tool forecast
    function to_fahrenheit
  execute_tool forecast
    function to_fahrenheit
  execute_tool forecast [error: LookupError]
  invoke_agent writer
""")
    assert one(spans, "invoke_agent travel")["otel_bridge.summary"] == "Where is it warmest: Porto, Ghent or Atlantis?"
    assert [span.message for span in spans if span.failed] == ["no forecast for Atlantis"]
    assert {(span["session.id"], span.resource["service.name"]) for span in spans} == {("demo", "plain-agent")}


def test_the_example(sink):
    assert run(EXAMPLE, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url).stdout.startswith("Porto is the warmest.\n")
    check_the_example(sink.spans)


@pytest.mark.real
def test_the_example_in_jaeger(jaeger):
    trace_id = run(EXAMPLE, OTEL_EXPORTER_OTLP_ENDPOINT=jaeger.url).stdout.split()[-1]
    wait_for(lambda: len(jaeger.trace(trace_id)) >= 9, what="the whole trace")
    check_the_example(jaeger.trace(trace_id))


def test_the_examples_in_the_docs(sink):
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        assert run("-c", code, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url).stderr == ""
    assert tree(sink.spans).splitlines() == [
        "invoke_agent travel",
        "  chat gpt-4o",
        "  execute_tool forecast",
        "invoke_agent guide [error]",
        "  chat gpt-4o",
        "  execute_tool search",
        "checkout",
    ]


def test_the_test_in_the_docs_passes(project):
    manual = (ROOT / "docs" / "python.md").read_text()
    (code,) = re.findall(r"```python\n(import pytest.*?)```", manual, re.DOTALL)
    (project / "test_trace.py").write_text(code)
    assert "1 passed" in run("-m", "pytest", "test_trace.py").stdout
