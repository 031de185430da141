"""Run a command, trace the agents that it starts, and return once their spans are delivered.

No settings are changed. The command keeps its input, output, signals and exit status, whatever becomes of the spans.
"""

import os
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from otel_bridge.cli.arguments import add_delivery_arguments, command_environment, flags_of, require_endpoint
from otel_bridge.cli.delivery_report import describe_losses, describe_warnings
from otel_bridge.cli.messages import say
from otel_bridge.faults.description import describe_fault
from otel_bridge.hook.launcher.wrapping import CANNOT_EXECUTE, NOT_FOUND, end_as, original_environment
from otel_bridge.model.errors import BridgeError
from otel_bridge.running.command import Command
from otel_bridge.running.folder import run_folder
from otel_bridge.running.routes import Delivery, OutputFile, Routes, sends
from otel_bridge.running.tracing import Tracing
from otel_bridge.settings import values
from otel_bridge.settings.load import load_settings
from otel_bridge.settings.standard import SDK_DISABLED
from otel_bridge.views.text import counted

_DEFAULT_WAIT = 30.0  # seconds; this outlasts the restart of a Collector
_MOST_WARNINGS = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "otel-bridge run [OPTION...] -- COMMAND..."
    add_delivery_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=_output_path,
        metavar="FILE",
        help="write the spans to FILE as OTLP/JSON lines, and send them only if an endpoint is set",
    )
    parser.add_argument(
        "--wait",
        type=_seconds,
        default=_DEFAULT_WAIT,
        metavar="SECONDS",
        help=f"how long to wait for the backend after the command's end (default: {_DEFAULT_WAIT:g})",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="an agent, or a program that starts one")


def run(arguments: Namespace) -> int:
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not words:
        raise BridgeError('name the command to run, as in: otel-bridge run -- claude -p "Fix the tests."')
    with Command() as command, ExitStack() as stack:
        status = _Run(arguments, command, stack).run(words)
    if status < 0:
        end_as(status)
    return status


class _Run:
    """Takes a run from its settings to its report. Warnings wait for the end, since the terminal is the command's."""

    def __init__(self, arguments: Namespace, command: Command, stack: ExitStack) -> None:
        self._arguments = arguments
        self._command = command
        self._stack = stack
        self._warnings: dict[str, None] = {}
        self._output: OutputFile | None = None

    def run(self, words: Sequence[str]) -> int:
        environment = original_environment()
        # gRPC would print its own account of each failure that we report. The command does not inherit this.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        try:
            routes, tracing = self._prepare(words, environment)
        except Exception as error:
            _say(f"warning: this run is not traced: {_describe(error)}")
            return self._start(words, environment) or self._wait_untraced()

        if failure := self._start(tracing.words, tracing.environment):
            return failure
        status = tracing.follow(self._command)
        self._report_tracing(tracing)
        try:
            for delivery in routes.deliver(self._arguments.wait, lambda: self._command.is_told_to_leave):
                _report_delivery(delivery)
        except Exception as error:
            _say(f"warning: spans may not have been delivered: {_describe(error)}")
        self._report_warnings()
        return status

    def _prepare(self, words: Sequence[str], environment: Mapping[str, str]) -> tuple[Routes, Tracing]:
        trusted = command_environment()
        flags = flags_of(self._arguments)
        settings = load_settings(trusted, **flags)
        if self._arguments.output:
            try:
                self._output = OutputFile(self._arguments.output)
            except BridgeError as error:
                self._warn(str(error))
        if sends(settings, trusted, has_output=self._output is not None):
            require_endpoint(settings)
        elif self._output is None:
            raise BridgeError(f"{SDK_DISABLED} is true.")

        try:
            folder = self._stack.enter_context(run_folder(settings.state))
        except OSError as error:
            remedy = "Name another folder in OTELBRIDGE_HOME."
            raise BridgeError(f"cannot write to {settings.state}: {error.strerror}. {remedy}") from error
        routes = self._stack.enter_context(closing(Routes(settings, trusted, flags, self._output, self._warn)))
        return routes, Tracing(words, environment, folder, routes, self._warn)

    def _start(self, words: Sequence[str], environment: Mapping[str, str]) -> int:
        """Start the command. Return 0, or the exit status that a shell gives if it cannot."""
        try:
            self._command.start(words, environment)
        except OSError as error:
            _say(f"error: cannot run {words[0]}: {error.strerror}")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_EXECUTE
        return 0

    def _wait_untraced(self) -> int:
        while (status := self._command.wait(1.0)) is None:
            pass
        return status

    def _warn(self, message: str) -> None:
        self._warnings[message] = None

    def _report_tracing(self, tracing: Tracing) -> None:
        spans: Counter[str] = Counter()
        sessions: Counter[str] = Counter()
        for traced in tracing.sessions.all:
            if traced.span_ids:
                spans[traced.live.title] += len(traced.span_ids)
                sessions[traced.live.title] += 1
        for title, count in spans.items():
            _say(f"Traced {counted(count, 'span')} in {counted(sessions[title], 'session')} of {title}.")
        if not spans:
            self._warn("no work of an agent was seen. The manual's page on CI lists what `run` cannot see.")
        if self._output is not None:
            _say(f"Wrote {counted(self._output.spans, 'span')} to {self._output.path}.")

    def _report_warnings(self) -> None:
        messages = list(self._warnings)
        for message in messages[:_MOST_WARNINGS]:
            _say(f"warning: {message}")
        if rest := messages[_MOST_WARNINGS:]:
            _say(f"warning: {len(rest):,} more warnings are not shown.")


def _report_delivery(delivery: Delivery) -> None:
    if delivery.change.delivered > 0:
        _say(f"Delivered {counted(delivery.change.delivered, 'span')} to {delivery.destination}.")
    for line in [*describe_warnings(delivery.change), *describe_losses(delivery.change)]:
        _say(f"warning: {line}")
    if delivery.waiting:
        spans = counted(delivery.waiting, "span")
        _say(f"warning: could not deliver {spans} to {delivery.destination}: {delivery.problem or 'no answer'}")
        _say("They wait on this machine for `otel-bridge flush` with the same endpoint and headers, or the next run.")


def _say(message: str) -> None:
    """Print a line with our name, since it stands among the command's. Nobody may be reading any more."""
    with suppress(OSError):
        say(f"otel-bridge: {message}")


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, BridgeError) else describe_fault(error)


def _output_path(text: str) -> str:
    if text == "-":
        raise ArgumentTypeError("must name a file, since stdout belongs to the command")
    return text


def _seconds(text: str) -> float:
    try:
        return values.zero_or_more(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
