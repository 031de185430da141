"""Infers when a request was made. The log has only the response, which begins with the model's first byte."""


class RequestTimes:
    """Remembers the latest cause of a request: a prompt, a tool call or a tool result.

    Claude Code may ask several models about one cause at once, so each model uses it up separately.
    """

    def __init__(self) -> None:
        self._cause_ns: int | None = None
        self._next_request_by_model: dict[str, int | None] = {}

    def note_cause(self, time_ns: int | None) -> None:
        """Note what leads to the next request of every model. None means that nothing is known to."""
        self._cause_ns = time_ns
        self._next_request_by_model = {}

    def note_response(self, model: str, answered_ns: int, next_request_ns: int | None) -> None:
        """Use up the cause for this model, unless the cause came after `answered_ns`.

        `next_request_ns` is None if tools have to run before the model is asked again.
        """
        if self._cause_ns is not None and answered_ns >= self._cause_ns:
            self._next_request_by_model[model] = next_request_ns

    def request_time(self, model: str) -> int | None:
        """Return when the model's next response was requested, if anything says so."""
        return self._next_request_by_model.get(model, self._cause_ns)
