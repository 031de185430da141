"""This server answers as Anthropic's and OpenAI's APIs do, with a script of two responses.

The first asks for the tool `forecast` twice, with 1,000 input tokens, 200 of them cached, and 50 of output. The second
answers, with 1,200, 1,000 and 30.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

ANSWER = "Porto is 19 degrees."
CITIES = ("Porto", "Atlantis")


@contextmanager
def scripted_api():
    """Yield the server's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        has_results = "tool_result" in json.dumps(request)
        tokens = (1200, 1000, 30) if has_results else (1000, 200, 50)
        if "/messages" in self.path:
            whole = _message(request["model"], has_results, *tokens)
            events = _message_events(whole)
        elif "/responses" in self.path:
            whole, events = _response(request["model"], *tokens)
        else:
            whole, events = _chat_completion(request["model"], *tokens)

        if request.get("stream"):
            lines = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
            self._answer("text/event-stream", "".join(lines))
        else:
            self._answer("application/json", json.dumps(whole))

    def _answer(self, content_type, body):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _message(model, has_results, all_input, cached, output):
    calls = [
        {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": "forecast", "input": {"city": city}}
        for city in CITIES
    ]
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": ANSWER}] if has_results else calls,
        "stop_reason": "end_turn" if has_results else "tool_use",
        "usage": {"input_tokens": all_input - cached, "cache_read_input_tokens": cached, "output_tokens": output},
    }


def _message_events(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            delta = {"type": "text_delta", "text": block["text"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _chat_completion(model, all_input, cached, output):
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": 1, "model": model}
    usage = {
        "prompt_tokens": all_input,
        "completion_tokens": output,
        "total_tokens": all_input + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
    message = {"role": "assistant", "content": ANSWER}
    choice = {"index": 0, "finish_reason": "stop"}
    chunk = head | {"object": "chat.completion.chunk"}
    whole = head | {"object": "chat.completion", "choices": [choice | {"message": message}], "usage": usage}
    return whole, [chunk | {"choices": [choice | {"delta": message}]}, chunk | {"choices": [], "usage": usage}]


def _response(model, all_input, cached, output):
    usage = {
        "input_tokens": all_input,
        "output_tokens": output,
        "total_tokens": all_input + output,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    started = {"id": f"resp_{uuid4().hex}", "object": "response", "model": model, "output": [], "status": "in_progress"}
    whole = started | {"status": "completed", "usage": usage}
    return whole, [{"type": "response.created", "response": started}, {"type": "response.completed", "response": whole}]
