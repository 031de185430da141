"""Real Pydantic AI and LangGraph agents are traced in each live way, into the real Jaeger."""

import json
import secrets
import sys
import time
from contextlib import ExitStack

import pytest

from tests.sources.ag_ui.servers import Program, client, proxy
from tests.support.running import free_port, wait_for
from tests.support.spans import by_id, one, tree

pytestmark = pytest.mark.real

CALLER = "00f067aa0ba902b7"
TREES = {
    "pydantic": {
        "weather": "invoke_agent ag-ui\n  execute_tool forecast\n  message\n",
        "asks": "invoke_agent ag-ui [suspended]\n  execute_tool delete_file [suspended]\n",
        "answers": "invoke_agent ag-ui\n  wait approval\n  execute_tool delete_file\n  message\n",
    },
    "langgraph": {
        "weather": (
            "invoke_agent weather\n  step think\n    chat scripted\n  step tools\n    execute_tool forecast\n"
            "  step think\n    chat scripted\n"
        ),
        "asks": (
            "invoke_agent weather [suspended]\n  step think\n    chat scripted\n"
            "  step tools [suspended]\n    execute_tool delete_file [suspended]\n"
        ),
        "answers": (
            "invoke_agent weather\n  wait approval\n  step tools\n    execute_tool delete_file\n"
            "  step think\n    chat scripted\n"
        ),
    },
}


def ours(spans, count):
    """Return our spans once `count` of them have arrived, and None before. FastAPI makes spans of its own."""
    found = [span for span in spans if span.kind]
    return found if len(found) >= count else None


@pytest.fixture(params=["middleware", "proxy", "wrapper"])
def url(request, jaeger, tmp_path):
    port = free_port()
    way = request.param
    command = [
        sys.executable,
        "-m",
        "tests.sources.ag_ui.real_agents",
        port,
        tmp_path,
        way.replace("proxy", "untraced"),
    ]
    with ExitStack() as stack:
        server = stack.enter_context(Program(command, tmp_path / "server.log", OTELBRIDGE_ENDPOINT=jaeger.url))
        server.wait_for_port(port)
        address = f"http://127.0.0.1:{port}"
        programs = [server]
        if way == "proxy":
            programs.append(stack.enter_context(proxy(address, jaeger.url, tmp_path)))
            address = programs[-1].url
        yield address
        assert [program.output for program in programs if "otel_bridge failed" in program.output] == []


class FrameworkClient:
    """This client starts runs of one framework's agent, and checks what holds for every run."""

    def __init__(self, framework, url, jaeger, sent_folder):
        self._framework = framework
        self._url = url
        self._jaeger = jaeger
        self._sent_folder = sent_folder

    def run(self, name, thread, messages, **more):
        """Return the run's last event, its own span, and all its spans."""
        run_id = f"{self._framework}-{name}"
        trace = secrets.token_hex(16)
        body = {"threadId": f"{self._framework}-{thread}", "runId": run_id, "messages": messages}
        body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}} | more
        headers = {"accept": "text/event-stream", "traceparent": f"00-{trace}-{CALLER}-01"}
        with client() as http:
            response = http.post(f"{self._url}/{self._framework}", json=body, headers=headers)
        assert response.content == (self._sent_folder / run_id).read_bytes()

        expected_tree = TREES[self._framework][name]
        span_count = expected_tree.count("\n")
        spans = wait_for(lambda: ours(self._jaeger.trace(trace), span_count), what=f"the trace of {run_id}")
        assert tree(spans) == expected_tree

        (root,) = (span for span in spans if span.kind == "round")
        assert (root["agui.run_id"], root["otel_bridge.timing"]) == (run_id, "measured")
        assert root["agui.events.count"] == response.text.count("data: ")
        wait_for(lambda: root.parent in {CALLER, *by_id(self._jaeger.trace(trace))}, what="the run's parent")

        last_event = json.loads(response.text.rpartition("data: ")[2])
        return last_event, root, spans


def check_a_run_with_a_tool(framework, agent):
    _, root, spans = agent.run("weather", "a", [{"id": "u1", "role": "user", "content": "Weather in Porto?"}])
    # The tool takes 300 ms, but the stream may lag when it starts.
    assert one(spans, "execute_tool forecast").ms > 150
    assert root["otel_bridge.stream.characters"] == len("It is sunny ☀.")
    assert root["otel_bridge.time_to_first_content_ms"] > 300
    if framework == "langgraph":
        assert sum(span.get("gen_ai.usage.output_tokens", 0) for span in spans) == 14


def check_an_approval(framework, agent):
    prompt = {"id": "u1", "role": "user", "content": "Delete Porto"}
    finished, asking_run, _ = agent.run("asks", "b", [prompt])
    time.sleep(0.3)  # The person takes this long to answer.

    if framework == "pydantic":
        (interrupt,) = finished["outcome"]["interrupts"]
        answer = {"resume": [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]}
        function = {"name": "delete_file", "arguments": '{"name":"Porto"}'}
        call = {"id": "call_1", "type": "function", "function": function}
        history = [prompt, {"id": "a1", "role": "assistant", "toolCalls": [call]}]
    else:
        answer = {"forwardedProps": {"command": {"resume": {"approved": True}}}}
        history = [prompt]

    _, root, spans = agent.run("answers", "b", history, **answer)
    wait = one(spans, "wait approval")
    assert wait.ms > 300
    assert (wait["otel_bridge.approval.granted"], wait["otel_bridge.timing"]) == (True, "measured")
    assert [(trace, span) for trace, span, _ in root.links] == [(asking_run.trace, asking_run.id)]
    assert root["otel_bridge.turn"] == 2


def test_the_client_gets_the_same_bytes_and_jaeger_gets_the_traces(url, jaeger, tmp_path):
    for framework in TREES:
        agent = FrameworkClient(framework, url, jaeger, tmp_path)
        check_a_run_with_a_tool(framework, agent)
        check_an_approval(framework, agent)
