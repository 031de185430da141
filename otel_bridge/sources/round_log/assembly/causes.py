"""Infers when a request was made. The log has only the response, which begins with the model's first byte."""

_MOST_MODELS = 20


class Causes:
    """A prompt, a tool call or its result leads to a request. Claude Code may then ask several models at once."""

    def __init__(self) -> None:
        self._cause_ns = 0
        self._answered: dict[str, int] = {}

    def note(self, time_ns: int) -> None:
        """With 0, nothing is known to cause the next request."""
        self._cause_ns = time_ns
        self._answered = {}

    def answered(self, model: str, began_ns: int, next_request_ns: int) -> None:
        """The cause is used up for this model. The next request's time is 0 where tools have to run first."""
        if began_ns >= self._cause_ns and len(self._answered) < _MOST_MODELS:
            self._answered[model] = next_request_ns if self._cause_ns else 0

    def request_time(self, model: str) -> int:
        return self._answered.get(model, self._cause_ns)
