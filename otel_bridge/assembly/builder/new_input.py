"""A model call's input is the whole conversation, which would be far too much. So its span gets only what is new."""

from typing import Any

from otel_bridge.assembly.builder.operations import ModelCall
from otel_bridge.privacy.content import message, text_message


class NewInput:
    """Gathers the prompts and the tool results of one run until the model call that is the first to read them."""

    def __init__(self) -> None:
        self._prompts: list[tuple[int, str]] = []
        self._results: dict[str, Any] = {}
        self._asked_for: list[str] | None = None  # These are the ids of the last response's tool calls.

    def add_prompt(self, text: str, time_ns: int) -> None:
        self._prompts.append((time_ns, text))

    def add_result(self, call_id: str, result: Any) -> None:
        self._results[call_id] = result

    def take_for(self, call: ModelCall) -> list[dict[str, Any]]:
        """Return the messages that this call was the first to get.

        A result goes by its id and not by its time, since a source may add it before the response that asked for it.
        """
        messages = []
        responses = [
            {"type": "tool_call_response", "id": call_id, "response": self._results.pop(call_id)}
            for call_id in self._asked_for or ()
            if call_id in self._results
        ]
        if responses:
            messages.append(message("tool", responses))

        # The first prompt is why there is a call at all, whatever the clocks say.
        if self._asked_for is None and self._prompts:
            messages.append(text_message("user", self._prompts.pop(0)[1]))
        while self._prompts and self._prompts[0][0] <= call.start_ns:
            messages.append(text_message("user", self._prompts.pop(0)[1]))

        self._asked_for = [part["id"] for part in call.parts or () if part["type"] == "tool_call"]
        return messages
