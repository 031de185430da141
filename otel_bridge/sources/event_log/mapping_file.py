"""This module reads a mapping from its TOML file, and says what is wrong with one."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jmespath
from jmespath.exceptions import ArityError, JMESPathError, UnknownFunctionError
from jmespath.parser import ParsedResult

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file
from otel_bridge.sources.event_log.assembly.mapping import DEFAULT_SERVICE, FIELDS, TIME_FIELDS, WORDS, LogMapping

_TOP_KEYS = ("service", "where", "fields", "values")


def load_mapping(file: str) -> LogMapping:
    """Read a mapping. Raise BridgeError if it cannot work with any log."""
    if not Path(file).exists():
        raise BridgeError(f"cannot read the mapping {file}: there is no such file")
    content = read_text_file(Path(file)).text
    try:
        return _parse(tomllib.loads(content), file)
    except tomllib.TOMLDecodeError as error:
        raise BridgeError(f"the mapping {file} is not valid TOML: {error}") from error
    except BridgeError as error:
        raise BridgeError(f"{file}: {error}") from error


def _parse(document: dict[str, Any], file: str) -> LogMapping:
    _check_table(document, "the top of the file", _TOP_KEYS)
    service = document.get("service", DEFAULT_SERVICE)
    if not (isinstance(service, str) and service):
        raise BridgeError("service must be a name in quotes")

    fields = _check_table(document.get("fields", {}), "[fields]", FIELDS)
    if "kind" not in fields:
        raise BridgeError("""[fields] needs `kind`. If all lines are of one kind, write kind = "'tool'".""")
    if fields.keys().isdisjoint(TIME_FIELDS):
        raise BridgeError(f"[fields] needs one of {', '.join(TIME_FIELDS)}")

    values = _check_table(document.get("values", {}), "[values]", WORDS)
    for name in values.keys() - fields.keys():
        raise BridgeError(f"[values.{name}] has no effect, since [fields] has no `{name}`")
    return LogMapping(
        file,
        service,
        where=_compile("where", document["where"]) if "where" in document else None,
        paths={name: _compile(name, path) for name, path in fields.items()},
        patterns={name: _patterns(name, table) for name, table in values.items()},
    )


def _check_table(table: object, title: str, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise BridgeError(f"{title} must be a table")
    unknown = [key for key in table if key not in keys]
    if unknown:
        raise BridgeError(f"{title} has no key `{unknown[0]}`. Its keys are {', '.join(keys)}.")
    return table


def _compile(name: str, path: object) -> ParsedResult:
    if not isinstance(path, str):
        raise BridgeError(f'{name} must be a path in quotes, such as "data.{name}"')
    try:
        compiled = jmespath.compile(path)
    except JMESPathError as error:
        hint = """A key with other characters than letters, digits and _ needs quotes of its own: '"@timestamp"'."""
        raise BridgeError(f"`{name} = {path}` is not valid JMESPath. {hint}") from error
    try:
        compiled.search({})  # Functions are looked up only when they are called.
    except (UnknownFunctionError, ArityError) as error:
        raise BridgeError(f"`{name} = {path}` is not valid JMESPath: {error}") from error
    except JMESPathError:
        pass  # A function does not accept the null that an empty record gives it.
    return compiled


def _patterns(name: str, table: object) -> dict[str, list[str]]:
    patterns = {}
    for word, given in _check_table(table, f"[values.{name}]", WORDS[name]).items():
        values = given if isinstance(given, list) else [given]
        patterns[word] = [str(value).lower() for value in values]
    return patterns
