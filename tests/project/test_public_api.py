"""Every later release keeps this Python API. A change here may add, and never take away."""

import inspect
from importlib import import_module

from inline_snapshot import snapshot

MODULES = ("otel_bridge", "otel_bridge.ag_ui", "otel_bridge.claude_code", "otel_bridge.entities")
# Users are given these objects and never construct them, so their constructors are not public.
WITHOUT_PUBLIC_CONSTRUCTOR = ("Call",)


def describe_call(name, function):
    """Return a name with its parameters, but without annotations and defaults, which versions print differently."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            parameters.append(inspect.Parameter(parameter.name, parameter.kind))
    return f"{name}{inspect.Signature(parameters)}"


def describe_public_name(module, name):
    """Return a line for a function or a class, and an indented line for each public method."""
    value = getattr(module, name)
    path = f"{module.__name__}.{name}"
    lines = [path if name in WITHOUT_PUBLIC_CONSTRUCTOR else describe_call(path, value)]
    if inspect.isclass(value):
        for method_name, method in inspect.getmembers(value, inspect.isfunction):
            if not method_name.startswith("_"):
                lines.append(describe_call(f"  {method_name}", method))
    return lines


def test_the_public_names_and_their_parameters():
    lines = []
    for module in map(import_module, MODULES):
        for name in module.__all__:
            lines += describe_public_name(module, name)
    assert "\n".join(lines) == snapshot("""\
otel_bridge.Call
  set_error(error)
  set_result(result)
  set_usage(usage, /, *, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens)
otel_bridge.Calls(max_age)
  close()
  finish(name, *, id, result, error, usage, attributes, time)
  start(name, *, id, parent_id, kind, arguments, prompt, session, provider, attributes, time)
otel_bridge.DurableSpanExporter(endpoint)
  export(spans)
  force_flush(timeout_millis)
  processor()
  shutdown()
otel_bridge.agent(name, /, *, prompt)
otel_bridge.agent_round(name, /, *, session, prompt)
otel_bridge.configure(service_name, *, endpoint, content, mask)
otel_bridge.function(name, /, *, arguments)
otel_bridge.model_call(model, *, provider)
otel_bridge.step(name, /, *, arguments)
otel_bridge.tool(name, /, *, arguments, call_id)
otel_bridge.ag_ui.TracingMiddleware(app, *, agent, record, stall_ms)
otel_bridge.ag_ui.trace_events(events, *, request, agent, traceparent, record, stall_ms)
otel_bridge.claude_code.Message(role, text, tool_calls)
otel_bridge.claude_code.Round(prompt, reply, tool_calls, subagents, tokens, messages)
otel_bridge.claude_code.Subagent(id, type, prompt, reply, outcome, tokens, messages)
otel_bridge.claude_code.Tokens(input, output, cache_read, cache_write)
otel_bridge.claude_code.ToolCall(id, name, arguments, result, outcome, seconds, agent_id)
otel_bridge.claude_code.current_round(payload, *, new_only, reader)
otel_bridge.claude_code.traced_hook(main, /, *, name)
otel_bridge.claude_code.traced_sdk_hooks(hooks)
otel_bridge.entities.Subscriber(*, functions, entities, record, max_age)
  close()
  feed(event)
otel_bridge.entities.subscribe(bus, *, functions, entities, record, max_age)\
""")
