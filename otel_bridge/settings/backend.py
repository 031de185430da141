"""This module makes an endpoint of the choices that several places offer.

Credentials and a protocol are meant for one server. They must not follow to another that an earlier place names.
"""

from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.endpoint import (
    DEFAULT_GRPC_URL,
    DEFAULT_URL,
    GRPC,
    HELD_PREFIX,
    Endpoint,
    parse_url,
    same_server,
)
from otel_bridge.settings.standard import LONGEST_TIMEOUT_IN_SECONDS

TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"


class Choice(NamedTuple):
    """A choice is the checked value of one setting, with the place that gave it."""

    value: Any
    origin: str  # as a message names it
    from_file: bool = False
    server: str = ""  # the URL that it is meant for, if it is not meant for any
    problem: str = ""  # why a standard variable gives no value

    @property
    def url(self) -> str:
        """Return the URL that a choice of the endpoint names."""
        return HELD_PREFIX + self.origin if self.problem else str(self.value)


_DEFAULT = Choice(DEFAULT_URL, "the default")


def choose_options(keys: Sequence[str], offered: Callable[[str], Iterator[Choice]]) -> dict[str, Choice]:
    """Return the first URL that is offered, and for each other key the first choice that is meant for that URL."""
    url = next(offered("endpoint"), _DEFAULT)
    chosen = {}
    for key in keys:
        fitting = (choice for choice in offered(key) if not choice.server or same_server(choice.server, url.url))
        if choice := next(fitting, None):
            chosen[key] = choice
    return chosen | {"endpoint": url}


def make_endpoint(chosen: dict[str, Choice]) -> Endpoint:
    """Make the endpoint of what `choose_options` has returned. Its account is left to `accounts.with_account`."""
    for choice in chosen.values():
        if choice.problem:
            return Endpoint(HELD_PREFIX + choice.origin, problem=choice.problem)

    url = chosen["endpoint"]
    fields = {key: choice.value for key, choice in chosen.items() if key not in ("endpoint", "account")}
    protocol = fields.pop("protocol", "")
    verbatim = fields.pop("exact_endpoint", False) or url.origin == TRACES_ENDPOINT
    insecure = fields.pop("insecure", False)
    text = DEFAULT_GRPC_URL if protocol == GRPC and url is _DEFAULT else url.value
    try:
        parsed = parse_url(text, protocol, verbatim=verbatim, insecure=insecure)
    except BridgeError as error:
        raise BridgeError(f"{url.origin}: {error}") from None
    if parsed.login:
        fields["headers"] = {"authorization": _basic_authorization(parsed.login)} | fields.get("headers", {})
    if fields.get("timeout", 0) > LONGEST_TIMEOUT_IN_SECONDS:
        fields["timeout"] /= 1000
    return Endpoint(parsed.url, parsed.protocol, **fields)


def _basic_authorization(login: str) -> str:
    user, _, password = login.partition(":")
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()
