"""This module joins what several rows say about the hooks of one Stop into one run for each hook.

The hooks of a Stop run side by side. One that prints or fails leaves an attachment, and one that blocks leaves feedback
for the model. A summary then lists them all. It has no duration for a hook that blocked or runs in the background, and
in older versions for none. Its errors do not always say which hook they are from.
"""

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_commands import HOOK_END, read_hook_command
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids
from otel_bridge.model.span import Timing
from otel_bridge.sources.claude_code.assembly.hook_records import RecordedRun, duration_ns, split_refusal
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow

_FAILURES = ("Failed with non-blocking", "Failed to run", "JSON validation failed")


class StopHooks:
    """This gathers the hooks of one Stop. `worked_until_ns` is the time of the agent's last work before it."""

    def __init__(self, event: str, worked_until_ns: int) -> None:
        self._event = event
        self._start_ns = worked_until_ns
        self._runs: list[RecordedRun] = []
        self._feedback: list[RecordedRun] = []
        self._listed: list[RecordedRun] = []  # These are known from the summary alone.
        self._has_summary = False

    def add_run(self, run: RecordedRun) -> None:
        """Take a run that has an attachment. After the summary, that has been counted already."""
        if not self._has_summary:
            self._runs.append(run)

    def add_feedback(self, span_id: bytes, message: str, time_ns: int) -> None:
        """Take what a hook that blocked the Stop has told the model."""
        command, reason = split_refusal(message)
        if not self._has_summary:
            run = RecordedRun(span_id, self._event, command, time_ns, time_ns, verdict="block", reason=reason)
            self._feedback.append(run)

    def add_summary(self, row: TranscriptRow, key: str, time_ns: int, started_ns: int | None) -> None:
        """Take the summary. `started_ns` is when the hooks began, if a row has said so."""
        self._has_summary = True
        hooks = [hook for hook in _list(load(row.hook_infos)) if isinstance(hook, dict)]
        durations = [duration_ns(hook.get("durationMs")) for hook in hooks]
        stated = [duration for duration in durations if duration is not None]
        errors = [error for error in _list(load(row.hook_errors)) if isinstance(error, str)]
        if started_ns is not None:
            self._start_ns = started_ns
        elif stated and (len(stated) == len(hooks) or not (errors or self._feedback)):
            self._start_ns = time_ns - max(stated)  # The slowest hook has just ended.

        with_attachment = self._runs.copy()
        for index, (hook, duration) in enumerate(zip(hooks, durations, strict=True)):
            command = text(hook, "command", "promptText")
            run = next((run for run in with_attachment if run.command == command), None)
            if run is not None:
                with_attachment.remove(run)
            else:
                run = RecordedRun(ids.span_id("recorded hook", key, str(index)), self._event, command, time_ns, time_ns)
                if not command.endswith(HOOK_END):
                    self._listed.append(run)
            if duration is not None and run.timing is Timing.UNKNOWN:
                run.start_ns = min(self._start_ns, time_ns - duration)
                run.end_ns = run.start_ns + duration
                run.timing = Timing.MEASURED
        self._assign_errors(errors, _list(load(row.failed_hook_error_indexes)))
        if row.prevented_continuation and not any(run.verdict == "stop" for run in self._runs):
            self._blame("stop", "", "")
        if not stated and len(self._listed) == 1 and not self._runs:
            self._listed[0].infer_start(self._start_ns)  # The only hook took all the time.

    def take_runs(self) -> list[RecordedRun]:
        """Remove and return the runs, each with the best times that the rows give."""
        for feedback in self._feedback:
            run = self._blocker_of(feedback)
            if run is None:
                self._runs.append(feedback)
            elif run.timing is not Timing.MEASURED:
                run.end_ns = min(run.end_ns, feedback.end_ns)
        # Every callback of the Agent SDK has one name. Ours never decides anything, so only those that did are kept.
        runs = self._runs + [run for run in self._listed if run.command != "callback" or run.verdict != "none"]
        for run in runs:
            if run.timing is Timing.UNKNOWN:
                run.start_ns = min(self._start_ns, run.end_ns)
                if run.verdict == "block" or run in self._runs:
                    run.timing = Timing.INFERRED
        self._runs = []
        self._listed = []
        self._feedback = []
        return runs

    def _assign_errors(self, errors: list[str], failed_indexes: list[object]) -> None:
        """Give each error of the summary to its hook, unless that hook's attachment has told of it."""
        told = [run.verdict for run in self._runs]
        messages = [(split_refusal(error), index) for index, error in enumerate(errors)]
        # Errors that name their hook go first, so that fewer hooks are left to choose from for the others.
        for (command, reason), index in sorted(messages, key=lambda message: not message[0][0]):
            verdict = "error" if index in failed_indexes or reason.startswith(_FAILURES) else "block"
            if verdict in told and not any(run.command == command for run in self._listed):
                told.remove(verdict)
            else:
                self._blame(verdict, command, reason)

    def _blame(self, verdict: str, command: str, reason: str) -> RecordedRun | None:
        """Give a verdict to the likeliest of the hooks that have none, as a guess if there are several."""
        candidates = [run for run in self._listed if run.verdict == "none"]
        named = [run for run in candidates if command and run.command == command]
        untimed = [run for run in candidates if run.timing is Timing.UNKNOWN]
        candidates = named or untimed or candidates
        if not candidates:
            return None
        mentioned = [run for run in candidates if (name := read_hook_command(run.command).name) and name in reason]
        run = (mentioned or candidates)[-1]
        run.verdict = verdict
        run.reason = reason
        run.is_guess = len(candidates) > 1
        return run

    def _blocker_of(self, feedback: RecordedRun) -> RecordedRun | None:
        """Return the run that gave this feedback, or None if no other row tells of it."""
        blockers = [run for run in self._runs + self._listed if run.verdict == "block"]
        for run in blockers:
            if run.reason == feedback.reason and feedback.command in ("", run.command):
                return run
        if len(blockers) >= len(self._feedback):
            return blockers[0]
        return self._blame("block", feedback.command, feedback.reason)


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []
