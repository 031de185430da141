"""This module tells two accounts at one URL apart.

A key does not say whose it is, so a new key could be a rotation or another account. An account therefore goes by the
place at which its key is saved, which a rotation does not change:

    the key is                        the account's label
    at the top of config.toml         none, so that the destination has the name which the first release gave it
    in a project's table              the project's path
    only in a flag or a variable      a digest of the key, since sessions with different keys may run at once
    given together with `account`     that name

`delivery.accounts` decides from this which accounts share a record of what was sent.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from hashlib import pbkdf2_hmac
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from otel_bridge.settings.endpoint import Account, Endpoint

_KEY_LABEL = "key-"
# A digest is shown in messages, and a password may be weak. This makes each guess cost some milliseconds.
_DIGEST_ROUNDS = 5000
_DIGEST_BYTES = 5  # Among a hundred keys at one URL, two get the same digest once in 200 million times.


class SavedEndpoint(NamedTuple):
    """Holds an endpoint as config.toml alone gives it."""

    endpoint: Endpoint
    label: str  # the `account` that it names, or else the path of the project that names it


def with_account(endpoint: Endpoint, given_name: str, saved: Iterable[SavedEndpoint]) -> Endpoint:
    """Return the endpoint with its account.

    `given_name` is the `account` of a flag or a variable. `saved` has what each table that applies would give without
    those before it, and then what the top of the file gives.
    """
    key = key_digest(endpoint)
    here = [each for each in saved if each.endpoint.address == endpoint.address]
    default_key = next((key_digest(each.endpoint) for each in here if not each.label), None)
    accounts = [Account(quote(each.label, safe="/~:"), key_digest(each.endpoint), default_key) for each in here]

    if given_name:
        return replace(endpoint, account=Account(quote(given_name), key, default_key))
    for account in accounts:
        if account.key == key:
            return replace(endpoint, account=account)
    if not key and not accounts:
        return endpoint
    replaced = accounts[0] if accounts else Account()
    return replace(endpoint, account=Account(_label_of(key), key, default_key, replaced))


def key_digest(endpoint: Endpoint) -> str:
    """Return a digest of all that a backend may know its client by, or nothing if the endpoint has none of that."""
    credentials = [sorted(endpoint.headers.items()), urlsplit(endpoint.url).query, endpoint.client_certificate]
    return _digest(json.dumps(credentials), endpoint.address) if any(credentials) else ""


def is_named_by_key(destination: str) -> bool:
    """Tell whether a destination's key was given only in a flag or a variable."""
    return destination.partition("#")[2].startswith(_KEY_LABEL)


def endpoint_for(destination: str, known: Iterable[Endpoint]) -> Endpoint | None:
    """Return the first of the known endpoints that may send a destination's spans, under that destination's name."""
    address, _, label = destination.partition("#")
    for endpoint in known:
        if endpoint.name == destination:
            return endpoint
        # A key that was once given in a flag may have been saved since.
        if endpoint.address == address and label == _label_of(endpoint.account.key):
            return replace(endpoint, account=endpoint.account._replace(label=label, replaces=endpoint.account))
    return None


def _label_of(key: str) -> str:
    return _KEY_LABEL + (key or "none")


@lru_cache(maxsize=64)
def _digest(credentials: str, address: str) -> str:
    salt = address.encode(errors="replace")
    return pbkdf2_hmac("sha256", credentials.encode(), salt, _DIGEST_ROUNDS, _DIGEST_BYTES).hex()
