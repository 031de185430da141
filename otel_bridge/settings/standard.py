"""This module reads the standard `OTEL_*` variables, which otel-bridge shares with every other program.

A value that is wrong for us may be right for another, so it stops nothing. Most such values are ignored, as the
OpenTelemetry specification asks. One that says who gets the spans cannot be ignored, since the next place or the
default would name somebody else. The spans are then held on disk.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings import values
from otel_bridge.settings.endpoint import PROTOCOLS, parse_url

SDK_DISABLED = "OTEL_SDK_DISABLED"
# The specification gives the timeout in milliseconds and Python's SDK reads seconds. Nobody means 120 ms.
LONGEST_TIMEOUT_IN_SECONDS = 120


class Variable(NamedTuple):
    """This is a standard variable that is set. It has either a checked value or a problem."""

    name: str
    value: Any = None
    problem: str = ""  # This is a whole sentence that names the variable, without its full stop.


def _url(text: str) -> str:
    try:
        parse_url(text, "")
    except BridgeError as error:
        raise ValueError(f"cannot be used: {error}") from None
    return text


def _timeout(text: str) -> float:
    """Accept 0 too, which means no limit. The longest stands in for that, so that a lost answer is noticed."""
    if not text.strip("0."):
        return LONGEST_TIMEOUT_IN_SECONDS
    return values.positive(text)


_EXPORTER_CHECKS: dict[str, Callable[[str], Any]] = {
    "endpoint": _url,
    "protocol": values.one_of(PROTOCOLS),
    "headers": values.headers,
    "timeout": _timeout,
    "compression": values.one_of(values.COMPRESSIONS),
    "insecure": values.switch,
    "exact_endpoint": values.switch,
    "certificate": values.file_path,
    "client_key": values.file_path,
    "client_certificate": values.file_path,
}
_RESOURCE_CHECKS: dict[str, Callable[[str], Any]] = {"service_name": values.text, "resource_attributes": values.pairs}
# These name the server or the account, or say which server is to be trusted.
_RECIPIENT_KEYS = ("endpoint", "headers", "certificate", "client_key", "client_certificate")


def standard_variable(key: str, environment: Mapping[str, str]) -> Variable | None:
    """Return the variable that decides the setting `key`, if there is one. With a problem, it holds the spans."""
    for variable in _variables_of(key, environment):
        if not variable.problem or key in _RECIPIENT_KEYS:
            return variable
    return None


def variable_warnings(environment: Mapping[str, str]) -> list[str]:
    """Return a sentence for each standard variable that cannot be used. None of them repeats a secret."""
    warnings = []
    for key in _EXPORTER_CHECKS | _RESOURCE_CHECKS:
        effect = "No span is sent with it." if key in _RECIPIENT_KEYS else "It is ignored."
        for variable in _variables_of(key, environment):
            if variable.problem:
                warnings.append(f"{variable.problem}. {effect}")
    return warnings


def is_sdk_disabled(environment: Mapping[str, str]) -> bool:
    """Tell whether the user has switched OpenTelemetry off. By the specification, only the word `true` does that."""
    return environment.get(SDK_DISABLED, "").strip().lower() == "true"


def _variables_of(key: str, environment: Mapping[str, str]) -> Iterator[Variable]:
    """Yield the variables that are set for one setting, the strongest first."""
    suffix = key.upper()
    if key in _EXPORTER_CHECKS:
        check = _EXPORTER_CHECKS[key]
        names = [f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}"]
    elif key in _RESOURCE_CHECKS:
        check = _RESOURCE_CHECKS[key]
        names = [f"OTEL_{suffix}"]
    else:
        return

    for name in names:
        if text := environment.get(name, "").strip():
            try:
                yield Variable(name, check(text))
            except ValueError as error:
                yield Variable(name, problem=f"{name} {error}")
