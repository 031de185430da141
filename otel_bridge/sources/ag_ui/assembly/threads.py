"""What a run leaves for the next one on its thread."""

from dataclasses import dataclass, field

from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Link
from otel_bridge.sources.ag_ui.assembly.tree import Moment

# At about 1 kB each. A forgotten thread loses its link and the length of its wait, but no span.
_THREADS_REMEMBERED = 2000
_WAITING_REMEMBERED = 5000  # apart from the others, since a person may take a day to answer


@dataclass(slots=True, eq=False)
class Question:
    id: str
    form: str
    asked: Moment
    run: bytes = b""  # the span of the run that asked
    is_comparable: bool = False  # with the times of another stream
    is_exact: bool = False
    reason: str = ""
    call_id: str = ""
    tool: str = ""
    text: str = ""


@dataclass(slots=True)
class Thread:
    last_run: Link | None = None
    turn: int = 0
    last_request: tuple[str, int, bool] = ("", 0, False)  # its last message, its length, and whether it resumed
    questions: list[Question] = field(default_factory=list)
    suspended: dict[str, str] = field(default_factory=dict)  # the tool of each call that awaits its result
    prompt_id: str = ""
    seen: frozenset[str] = frozenset()  # the messages and results that followed that prompt


class ThreadRegistry:
    def __init__(self) -> None:
        self._recent: Recent[str, Thread] = Recent(_THREADS_REMEMBERED)
        self._waiting: Recent[str, Thread] = Recent(_WAITING_REMEMBERED)
        self._seeds: Recent[str, int] = Recent(_THREADS_REMEMBERED)

    def enter(self, thread_id: str) -> Thread:
        if not thread_id:
            return Thread()
        thread = self._recent[thread_id] = self._waiting.pop(thread_id) or self._recent.get(thread_id) or Thread()
        return thread

    def keep_waiting(self, thread_id: str, thread: Thread) -> None:
        if thread_id:
            self._waiting[thread_id] = thread

    def unique(self, seed: str) -> str:
        """For runs that agree in their ids and their time."""
        repeats = self._seeds.get(seed) or 0
        self._seeds[seed] = repeats + 1
        return f"{seed}\0again {repeats}" if repeats else seed
